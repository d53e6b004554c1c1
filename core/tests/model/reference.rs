//! The five algorithms, naively: a list of what a key has spent, read from the start each time.
//!
//! This file shares no arithmetic with the product, and needs only `ratecore` and `std`.

use std::ops::RangeInclusive;
use std::time::Duration;

use ratecore::{Decision, Denial};

/// Nanoseconds since the limiter's start, or a span of them.
pub(crate) type Time = u128;

/// How long a limiter promises to count exactly: 50 years.
pub(crate) const UPTIME: Time = 50 * 31_557_600 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Gcra { burst: u64 },
    SmoothBucket { burst: u64 },
    SteppedBucket { burst: u64 },
    FixedWindow,
    SlidingWindow { segments: u32, strict: bool },
    SlidingLog,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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

    pub(crate) fn is_smooth(&self) -> bool {
        matches!(self.kind, Kind::Gcra { .. } | Kind::SmoothBucket { .. })
    }

    /// How early a permit may return: 1 ns where the interval is not a whole number of them.
    pub(crate) fn rounding(&self) -> Time {
        Time::from(self.is_smooth() && !self.period.is_multiple_of(self.count.into()))
    }

    /// The parts that a permit is counted in, so that each nanosecond refills a whole number.
    pub(crate) fn parts(&self) -> u128 {
        if self.is_smooth() { self.period } else { 1 }
    }

    /// The parts that a bucket gains between two instants.
    pub(crate) fn refill(&self, from: Time, to: Time) -> u128 {
        let steps =
            if self.is_smooth() { to - from } else { self.segment(to) - self.segment(from) };
        steps.saturating_mul(self.gain().into())
    }

    /// The permits that a period returns. A step cannot bring more than the bucket holds.
    pub(crate) fn gain(&self) -> u64 {
        if self.is_smooth() { self.count } else { self.count.min(self.limit()) }
    }

    /// Whether a window still counts what was spent `at`. `None` for a bucket.
    pub(crate) fn still_counts(&self, at: Time, now: Time) -> Option<bool> {
        let segments_since = || self.segment(now) - self.segment(at);
        match self.kind {
            Kind::Gcra { .. } | Kind::SmoothBucket { .. } | Kind::SteppedBucket { .. } => None,
            Kind::FixedWindow => Some(segments_since() == 0),
            Kind::SlidingWindow { segments, strict } => {
                Some(segments_since() < u128::from(segments) + u128::from(strict))
            }
            Kind::SlidingLog => Some(now - at < self.period),
        }
    }

    /// The parts of `spends` that have not come back by `now`.
    pub(crate) fn in_use(&self, spends: &[Spend], now: Time) -> u128 {
        let (mut held, mut owed, mut then) = (0, 0_u128, 0);
        for &Spend { at, parts } in spends.iter().chain([&Spend { at: now, parts: 0 }]) {
            match self.still_counts(at, now) {
                Some(counts) => held += u128::from(counts) * parts,
                None => owed = owed.saturating_sub(self.refill(then, at)) + parts,
            }
            then = at;
        }
        held + owed
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spend {
    pub(crate) at: Time,
    pub(crate) parts: u128,
}

/// One key.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub(crate) quota: Quota,
    /// Oldest first.
    pub(crate) spends: Vec<Spend>,
}

impl Model {
    pub(crate) fn new(quota: Quota) -> Self {
        Self { quota, spends: Vec::new() }
    }

    pub(crate) fn spend(&mut self, now: Time, cost: u64) {
        if cost != 0 {
            let parts = u128::from(cost) * self.quota.parts();
            self.spends.push(Spend { at: self.latest(now), parts });
        }
    }

    /// The whole permits that the key has at `now`.
    pub(crate) fn available(&self, now: Time) -> u64 {
        let in_use = self.quota.in_use(&self.spends, self.latest(now)).div_ceil(self.quota.parts());
        self.quota.limit().saturating_sub(in_use.try_into().unwrap_or(u64::MAX))
    }

    /// The same, with rounding in the key's favour.
    pub(crate) fn most_available(&self, now: Time) -> u64 {
        self.available(self.latest(now) + self.quota.rounding())
    }

    /// A key's time never runs back past its last spend.
    fn latest(&self, now: Time) -> Time {
        self.spends.last().map_or(now, |spend| spend.at.max(now))
    }
}

/// Judging a limiter. The model records what the limiter admitted, so the two stay in step where
/// rounding allows either answer.
impl Model {
    /// Panics if `decision` admits more than the quota.
    pub(crate) fn assert_no_more(&mut self, now: Time, cost: u64, decision: &Decision) {
        if decision.is_allowed() {
            let most = self.most_available(now);
            assert!(cost <= most, "cost {cost} at {now} passed with {most} available");
            self.spend(now, cost);
        }
    }

    /// Panics unless every figure in `decision` is right. Time must not have gone backwards.
    pub(crate) fn assert_exact(&mut self, now: Time, cost: u64, decision: &Decision) {
        self.assert_no_more(now, cost, decision);
        let available = &|at| self.available(at)..=self.most_available(at);
        let outlook = Outlook { now, limit: self.quota.limit(), available };
        outlook.assert_standing(decision);
        outlook.assert_denial(cost, decision);
    }
}

/// What a key will have from `now` on, if it spends nothing more.
pub(crate) struct Outlook<'a> {
    pub(crate) now: Time,
    pub(crate) limit: u64,
    /// The least and the most that a limiter may grant at an instant.
    pub(crate) available: &'a dyn Fn(Time) -> RangeInclusive<u64>,
}

impl Outlook<'_> {
    pub(crate) fn assert_standing(&self, decision: &Decision) {
        let expect = |holds, figure| self.expect(holds, figure, decision);
        expect(decision.limit() == self.limit, "limit");
        expect((self.available)(self.now).contains(&decision.remaining()), "remaining");
        expect(self.is_shortest_wait(self.limit, decision.reset_after()), "reset_after");
    }

    pub(crate) fn assert_denial(&self, cost: u64, decision: &Decision) {
        let expect = |holds, figure| self.expect(holds, figure, decision);
        match (decision.denial(), decision.retry_after()) {
            (None, None) => {}
            (Some(Denial::Never), None) => expect(cost > self.limit, "denial"),
            (Some(Denial::Later), Some(wait)) => {
                expect(self.may_deny(cost, self.now) && cost <= self.limit, "denial");
                expect(!wait.is_zero() && self.is_shortest_wait(cost, wait), "retry_after");
            }
            _ => expect(false, "retry_after"),
        }
    }

    pub(crate) fn may_deny(&self, cost: u64, at: Time) -> bool {
        *(self.available)(at).start() < cost
    }

    fn is_shortest_wait(&self, permits: u64, wait: Duration) -> bool {
        let end = self.now + wait.as_nanos();
        // A figure that a store puts together stops at the end of the timeline, after 584 years.
        let is_saturated = wait.as_secs() == u64::MAX || wait == Duration::from_nanos(u64::MAX);
        let is_enough = is_saturated || *(self.available)(end).end() >= permits;
        is_enough && (wait.is_zero() || self.may_deny(permits, end - 1))
    }

    fn expect(&self, holds: bool, figure: &str, decision: &Decision) {
        let Self { now, available, .. } = *self;
        assert!(
            holds,
            "wrong {figure} at {now}, with {:?} available: {decision:?}",
            available(now)
        );
    }
}
