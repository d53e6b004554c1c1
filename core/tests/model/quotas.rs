//! Quotas to test, from the everyday to the edges of what can be built.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;
use ratecore::{SlidingLog, SlidingWindow};

use crate::algorithm::build;
use crate::common::{DAY, HOUR, MINUTE, SECOND, YEAR};
use crate::reference::{Kind, Quota, Time};

/// Every bit length is as likely as any other.
pub(crate) fn any_magnitude() -> impl Strategy<Value = u64> + Clone {
    (any::<u64>(), 0..64_u32).prop_map(|(bits, shift)| (bits >> shift).max(1))
}

fn counts() -> impl Strategy<Value = u64> + Clone {
    prop_oneof![
        1 => Just(0),
        8 => 1..=16_u64,
        5 => select(&[60, 100, 255, 256, 1_000, SlidingLog::MAX_LIMIT, 1_000_000]),
        2 => select(&[600_000_000, 999_999_999, 1_000_000_001, 10_000_000_000]),
        4 => any_magnitude(),
        1 => u64::MAX - 2..=u64::MAX,
    ]
}

fn periods() -> impl Strategy<Value = Time> {
    prop_oneof![
        6 => select(&[SECOND, MINUTE, HOUR, DAY, YEAR]).prop_map(|period| period.as_nanos()),
        1 => 1..300_u128,
        3 => any_magnitude().prop_map(Time::from),
    ]
}

fn quotas(
    kinds: impl Strategy<Value = Kind> + 'static,
    counts: impl Strategy<Value = u64> + 'static,
) -> BoxedStrategy<Quota> {
    let offsets = prop_oneof![Just(0), any_magnitude(), any::<u64>()].prop_map_into();
    (kinds, counts, periods(), offsets)
        .prop_map(|(kind, count, period, offset)| Quota { kind, count, period, offset })
        .prop_filter("cannot be built", |&quota| build(quota).is_ok())
        .boxed()
}

fn windows(segments: impl Strategy<Value = u32>) -> impl Strategy<Value = Kind> {
    (segments, any::<bool>())
        .prop_map(|(segments, strict)| Kind::SlidingWindow { segments, strict })
}

pub(crate) fn gcra() -> BoxedStrategy<Quota> {
    quotas(counts().prop_map(|burst| Kind::Gcra { burst }), counts())
}

pub(crate) fn token_bucket() -> BoxedStrategy<Quota> {
    let kinds = prop_oneof![
        3 => counts().prop_map(|burst| Kind::SteppedBucket { burst }),
        1 => counts().prop_map(|burst| Kind::SmoothBucket { burst }),
    ];
    quotas(kinds, counts())
}

pub(crate) fn fixed_window() -> BoxedStrategy<Quota> {
    quotas(Just(Kind::FixedWindow), counts())
}

/// On both sides of what fits one word.
pub(crate) fn narrow_window() -> BoxedStrategy<Quota> {
    quotas(windows(1..=12_u32), 0..=40_u64)
}

pub(crate) fn wide_window() -> BoxedStrategy<Quota> {
    quotas(windows(1..=SlidingWindow::MAX_SEGMENTS), counts())
}

/// Mostly too wide for a word even to summarise.
pub(crate) fn very_wide_window() -> BoxedStrategy<Quota> {
    let counts = prop_oneof![Just(1_000_000), any::<u64>(), u64::MAX - 2..=u64::MAX];
    quotas(windows(select(&[1, 127, SlidingWindow::MAX_SEGMENTS])), counts)
}

pub(crate) fn sliding_log() -> BoxedStrategy<Quota> {
    quotas(Just(Kind::SlidingLog), counts())
}

pub(crate) fn any_algorithm() -> BoxedStrategy<Quota> {
    prop_oneof![
        gcra(),
        token_bucket(),
        fixed_window(),
        narrow_window(),
        wide_window(),
        very_wide_window(),
        sliding_log(),
    ]
    .boxed()
}

/// Each algorithm, at rates so alike that what one key carries between them still matters.
pub(crate) fn each_similar() -> [BoxedStrategy<Quota>; 6] {
    let kinds = [
        (1..=20_u64).prop_map(|burst| Kind::Gcra { burst }).boxed(),
        (1..=20_u64).prop_map(|burst| Kind::SteppedBucket { burst }).boxed(),
        Just(Kind::FixedWindow).boxed(),
        windows(1..=4_u32).boxed(),
        windows(30..=60_u32).boxed(),
        Just(Kind::SlidingLog).boxed(),
    ];
    kinds.map(|kinds| {
        (quotas(kinds, 1..=20_u64), 1..=4_u128)
            .prop_map(|(quota, seconds)| Quota { period: seconds * SECOND.as_nanos(), ..quota })
            .boxed()
    })
}

pub(crate) fn similar() -> BoxedStrategy<Quota> {
    Union::new(each_similar()).boxed()
}
