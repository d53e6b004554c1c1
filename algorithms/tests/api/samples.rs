//! Quotas that between them take each path through the arithmetic.

use std::time::Duration;

use ratecore_algorithms::{
    AnyAlgorithm, ConfigError, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket,
};

use crate::reference::{Kind, Quota};
use crate::{SECOND, rate};

const fn window(segments: u32) -> Kind {
    Kind::SlidingWindow { segments, strict: false }
}

const fn strict(segments: u32) -> Kind {
    Kind::SlidingWindow { segments, strict: true }
}

const SAMPLES: &[(Kind, &str)] = &[
    // Intervals that are whole nanoseconds, are not, and are less than one.
    (Kind::Gcra { burst: 5 }, "10/s"),
    (Kind::Gcra { burst: 4 }, "7/min"),
    (Kind::Gcra { burst: 100_000 }, "3_700_000_001/s"),
    (Kind::SmoothBucket { burst: 1 }, "3/s"),
    // Refills of one permit, of several, and of more than fit.
    (Kind::SteppedBucket { burst: 4 }, "1/s"),
    (Kind::SteppedBucket { burst: 10 }, "3/7s"),
    (Kind::SteppedBucket { burst: 3 }, "9/h"),
    (Kind::SteppedBucket { burst: 9 }, "2/ns"),
    (Kind::FixedWindow, "1/min"),
    (Kind::FixedWindow, "1000/day"),
    // Windows that fit a word.
    (window(1), "6/s"),
    (window(4), "8/min"),
    (strict(7), "7/h"),
    // Counters that reach into the bits of a store's markers.
    (window(4), "255/10s"),
    // Windows whose total is in the word, beside counters.
    (window(16), "12/s"),
    (strict(9), "100/min"),
    (strict(128), "1000/day"),
    // Windows whose total is not, and logs.
    (window(5), "9/5ns"),
    (strict(3), "18446744073709551615/s"),
    (Kind::SlidingLog, "1/s"),
    (Kind::SlidingLog, "12/min"),
    (Kind::SlidingLog, "20/6ns"),
    // Segments of one nanosecond that leave room for counters or a total.
    (window(2), "1/2ns"),
    (Kind::SlidingLog, "3/2ns"),
    // Quotas that deny everything.
    (Kind::Gcra { burst: 5 }, "0/s"),
    (Kind::FixedWindow, "0/s"),
    (window(4), "0/s"),
    (Kind::SlidingLog, "0/s"),
];

/// Every sample, with and without an offset.
pub(crate) fn samples() -> impl Iterator<Item = (Quota, AnyAlgorithm)> {
    SAMPLES.iter().flat_map(|&(kind, text)| {
        [0, 1_700_000_000 * SECOND + 123_456_789].map(|offset| {
            let (rate, offset) = (rate(text), Duration::from_nanos(offset));
            let (count, period) = (rate.count(), rate.period().as_nanos());
            let quota = Quota { kind, count, period, offset: offset.as_nanos() };
            (quota, build(kind, rate, offset).unwrap())
        })
    })
}

fn build(kind: Kind, rate: Rate, offset: Duration) -> Result<AnyAlgorithm, ConfigError> {
    Ok(match kind {
        Kind::Gcra { burst } => Gcra::new(rate, burst)?.into(),
        Kind::SmoothBucket { burst } => TokenBucket::smooth(rate, burst)?.into(),
        Kind::SteppedBucket { burst } => TokenBucket::new(rate, burst)?.with_offset(offset).into(),
        Kind::FixedWindow => FixedWindow::new(rate)?.with_offset(offset).into(),
        Kind::SlidingWindow { segments, strict } => {
            let build = if strict { SlidingWindow::strict } else { SlidingWindow::new };
            build(rate, segments)?.with_offset(offset).into()
        }
        Kind::SlidingLog => SlidingLog::new(rate)?.into(),
    })
}
