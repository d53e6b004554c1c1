//! A limiter whose keys take every width of slot, and the digest beyond them.

use std::time::Duration;

use ratecore::{
    AnyAlgorithm, CallerTime, ConfigError, Decision, FixedWindow, Gcra, Limiter, Options, Rate,
    SlidingLog, SlidingWindow, TokenBucket,
};

use crate::reference::{Kind, Quota, Time};
use crate::subject::{Call, Subject};

/// Neighbouring keys are equally long, so that a crowd of them fills one shard.
const KEYS_PER_LENGTH: usize = 10_000;
const LENGTHS: usize = 300;

/// Pads each key's number with zeros: key 1200007 is 120 bytes long.
pub(crate) struct TextKeys(Limiter<String, AnyAlgorithm, CallerTime>);

impl TextKeys {
    pub(crate) fn new(quota: Quota, options: Options) -> Result<Self, ConfigError> {
        Ok(Self(Limiter::with_options(algorithm(quota)?, CallerTime, options)))
    }
}

impl Subject for TextKeys {
    fn check(&self, Call { key, cost, at }: Call) -> Decision {
        let length = key / KEYS_PER_LENGTH % LENGTHS;
        self.0.check_at(&format!("{key:0length$}"), cost, duration(at))
    }

    fn keys(&self) -> Option<usize> {
        Some(self.0.stats().keys)
    }
}

fn algorithm(quota: Quota) -> Result<AnyAlgorithm, ConfigError> {
    let (rate, offset) = (Rate::new(quota.count, duration(quota.period))?, duration(quota.offset));
    Ok(match quota.kind {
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

fn duration(time: Time) -> Duration {
    Duration::from_nanos_u128(time)
}
