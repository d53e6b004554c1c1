//! The five algorithms, naively: a list of what a key has spent, read from the start each time.
//!
//! This file shares no arithmetic with the product, and needs only `ratecore` and `std`.

use std::time::Duration;

use ratecore::{Decision, Denial};

/// Nanoseconds since the limiter's start, or a span of them.
pub(crate) type Time = u128;

/// How long a limiter promises to count exactly: 50 years.
pub(crate) const UPTIME: Time = 50 * 31_557_600 * 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Gcra { burst: u64 },
    SmoothBucket { burst: u64 },
    SteppedBucket { burst: u64 },
    FixedWindow,
    SlidingWindow { segments: u32, strict: bool },
    SlidingLog,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub(crate) kind: Kind,
    pub(crate) count: u64,
    pub(crate) period: Time,
    /// How long the grid had run at the limiter's start. Only steps and windows have a grid.
    pub(crate) offset: Time,
}

impl Quota {
    pub(crate) fn limit(&self) -> u64 {
        match self.kind {
            _ if self.count == 0 => 0,
            Kind::Gcra { burst } | Kind::SmoothBucket { burst } | Kind::SteppedBucket { burst } => {
                burst
            }
            Kind::FixedWindow | Kind::SlidingWindow { .. } | Kind::SlidingLog => self.count,
        }
    }

    /// The number of the segment, window or step that `now` is in.
    pub(crate) fn segment(&self, now: Time) -> u128 {
        let segments = match self.kind {
            Kind::SlidingWindow { segments, .. } => segments.into(),
            _ => 1,
        };
        (now + self.offset) * segments / self.period
    }

    /// How early a permit may return: 1 ns where the interval is not a whole number of them.
    fn rounding(&self) -> Time {
        let is_smooth = matches!(self.kind, Kind::Gcra { .. } | Kind::SmoothBucket { .. });
        Time::from(is_smooth && !self.period.is_multiple_of(self.count.into()))
    }
}

#[derive(Clone, Copy, Debug)]
struct Spend {
    at: Time,
    cost: u64,
}

/// One key.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    quota: Quota,
    /// Oldest first.
    spends: Vec<Spend>,
}

impl Model {
    pub(crate) fn new(quota: Quota) -> Self {
        Self { quota, spends: Vec::new() }
    }

    pub(crate) fn spend(&mut self, now: Time, cost: u64) {
        if cost != 0 {
            self.spends.push(Spend { at: self.latest(now), cost });
        }
    }

    /// The whole permits that the key has at `now`.
    pub(crate) fn available(&self, now: Time) -> u64 {
        let (quota, now) = (&self.quota, self.latest(now));
        let (count, period) = (u128::from(quota.count), quota.period);
        let segments_since = |at| quota.segment(now) - quota.segment(at);
        let in_use = match quota.kind {
            Kind::Gcra { .. } | Kind::SmoothBucket { .. } => {
                self.owed(now, period, |from, to| (to - from).saturating_mul(count))
            }
            Kind::SteppedBucket { .. } => {
                self.owed(now, 1, |from, to| (quota.segment(to) - quota.segment(from)) * count)
            }
            Kind::FixedWindow => self.held(|at| segments_since(at) == 0),
            Kind::SlidingWindow { segments, strict } => {
                self.held(|at| segments_since(at) < u128::from(segments) + u128::from(strict))
            }
            Kind::SlidingLog => self.held(|at| now - at < period),
        };
        quota.limit().saturating_sub(in_use.try_into().unwrap_or(u64::MAX))
    }

    /// A key's time never runs back past its last spend.
    fn latest(&self, now: Time) -> Time {
        self.spends.last().map_or(now, |spend| spend.at.max(now))
    }

    /// What a bucket lacks, when `refill` counts in `parts` of a permit.
    fn owed(&self, now: Time, parts: u128, refill: impl Fn(Time, Time) -> u128) -> u128 {
        let (mut owed, mut then) = (0_u128, 0);
        for &Spend { at, cost } in self.spends.iter().chain([&Spend { at: now, cost: 0 }]) {
            owed = owed.saturating_sub(refill(then, at)) + u128::from(cost) * parts;
            then = at;
        }
        owed.div_ceil(parts)
    }

    /// What a window holds.
    fn held(&self, still_counts: impl Fn(Time) -> bool) -> u128 {
        let counted = self.spends.iter().filter(|spend| still_counts(spend.at));
        counted.map(|spend| u128::from(spend.cost)).sum()
    }
}

/// Judging a limiter. The model records what the limiter admitted, so the two stay in step where
/// rounding allows either answer.
impl Model {
    /// Panics if `decision` admits more than the quota.
    pub(crate) fn assert_no_more(&mut self, now: Time, cost: u64, decision: &Decision) {
        if decision.is_allowed() {
            let most = self.available(self.latest(now) + self.quota.rounding());
            assert!(cost <= most, "cost {cost} at {now} passed with {most} available");
            self.spend(now, cost);
        }
    }

    /// Panics unless every figure in `decision` is right. Time must not have gone backwards.
    pub(crate) fn assert_exact(&mut self, now: Time, cost: u64, decision: &Decision) {
        self.assert_no_more(now, cost, decision);
        let limit = self.quota.limit();
        let available = self.available(now)..=self.available(now + self.quota.rounding());
        let expect = |holds: bool, figure: &str| {
            assert!(holds, "wrong {figure} for cost {cost} at {now}: {decision:?}, {available:?}");
        };
        expect(decision.limit() == limit, "limit");
        expect(available.contains(&decision.remaining()), "remaining");
        expect(self.is_shortest_wait(now, limit, decision.reset_after()), "reset_after");
        match (decision.denial(), decision.retry_after()) {
            (None, None) => {}
            (Some(Denial::Never), None) => expect(cost > limit, "denial"),
            (Some(Denial::Later), Some(wait)) => {
                expect(*available.start() < cost && cost <= limit, "denial");
                expect(!wait.is_zero() && self.is_shortest_wait(now, cost, wait), "retry_after");
            }
            _ => expect(false, "retry_after"),
        }
    }

    fn is_shortest_wait(&self, now: Time, permits: u64, wait: Duration) -> bool {
        let end = now + wait.as_nanos();
        let is_saturated = wait.as_secs() == u64::MAX;
        let is_enough = is_saturated || self.available(end + self.quota.rounding()) >= permits;
        is_enough && (wait.is_zero() || self.available(end - 1) < permits)
    }
}
