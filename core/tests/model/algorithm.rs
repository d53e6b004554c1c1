//! The product's algorithm for a model's quota.

use std::any::Any;
use std::time::Duration;

use ratecore::{
    Algorithm, AnyAlgorithm, ConfigError, FixedWindow, Gcra, Options, Rate, SlidingLog,
    SlidingWindow, TokenBucket,
};

use crate::reference::{Kind, Quota};
use crate::subject::Subjects;

/// An algorithm whose type is known only at run time.
pub(crate) trait Built: Any {
    fn erased(&self) -> AnyAlgorithm;

    fn subjects(&self, options: Options) -> Subjects;
}

impl<A: Algorithm> Built for A {
    fn erased(&self) -> AnyAlgorithm {
        (*self).into()
    }

    fn subjects(&self, options: Options) -> Subjects {
        Subjects::of(*self, options)
    }
}

fn duration(nanos: u128) -> Duration {
    Duration::new((nanos / 1_000_000_000).try_into().unwrap(), (nanos % 1_000_000_000) as u32)
}

pub(crate) fn build(quota: Quota) -> Result<Box<dyn Built>, ConfigError> {
    let rate = Rate::new(quota.count, duration(quota.period))?;
    let offset = duration(quota.offset);
    Ok(match quota.kind {
        Kind::Gcra { burst } => Box::new(Gcra::new(rate, burst)?),
        Kind::SmoothBucket { burst } => Box::new(TokenBucket::smooth(rate, burst)?),
        Kind::SteppedBucket { burst } => {
            Box::new(TokenBucket::new(rate, burst)?.with_offset(offset))
        }
        Kind::FixedWindow => Box::new(FixedWindow::new(rate)?.with_offset(offset)),
        Kind::SlidingWindow { segments, strict } => {
            let build = if strict { SlidingWindow::strict } else { SlidingWindow::new };
            Box::new(build(rate, segments)?.with_offset(offset))
        }
        Kind::SlidingLog => Box::new(SlidingLog::new(rate)?),
    })
}

/// `None` if `quota` cannot be built, or is for another type of algorithm.
pub(crate) fn build_as<A: Algorithm>(quota: Quota) -> Option<A> {
    let built = build(quota).ok()?;
    let forms: [&dyn Any; 2] = [&*built, &built.erased()];
    forms.into_iter().find_map(<dyn Any>::downcast_ref).copied()
}

/// Whether a limiter takes the two for one quota, as it does GCRA and a smooth bucket.
pub(crate) fn is_same(a: Quota, b: Quota) -> bool {
    a == b || build_as::<AnyAlgorithm>(a) == build_as(b)
}
