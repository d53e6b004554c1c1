//! ratecore's other ways to ask, each on GCRA and through the public API.

use std::future::pending;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use ratecore::{
    CalendarWindow, CallerTime, FixedWindow, Gcra, Limiter, Override, Rate, UnkeyedLimiter,
    check_all,
};

use super::admin::{ReadStats, RemoveOverride, Reset, SetOverride, SetQuota, WholeTable};
use super::ratecore::gcra;
use super::way::{Asked, Way};
use super::{Setup, Subject, batch};
use crate::quota::Quota;

const DAY: Duration = Duration::from_secs(86_400);

/// What takes the place of a keyed limiter's plain check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Peek,
    ThreeLimits,
    Plan,
    TimedBan,
    Override,
    ExpiringOverride,
    ChangedQuota,
    Detour,
    Calendar,
    Refund,
    Settle,
    Wait,
    WaitAsync,
    Reset,
    SetOverride,
    RemoveOverride,
    SetQuota,
    Stats,
    Batch,
}

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Peek => "peek",
            Self::ThreeLimits => "three-limits",
            Self::Plan => "plan",
            Self::TimedBan => "timed-ban",
            Self::Override => "override",
            Self::ExpiringOverride => "expiring-override",
            Self::ChangedQuota => "changed-quota",
            Self::Detour => "usage-set-aside",
            Self::Calendar => "calendar",
            Self::Refund => "refund",
            Self::Settle => "settle",
            Self::Wait => "wait",
            Self::WaitAsync => "wait-async",
            Self::Reset => "reset",
            Self::SetOverride => "set-override",
            Self::RemoveOverride => "remove-override",
            Self::SetQuota => "set-quota",
            Self::Stats => "stats",
            Self::Batch => "batch",
        }
    }
}

pub(super) fn keyed(verb: Verb, setup: &Setup) -> Result<Box<dyn Subject<u64>>> {
    let other = Quota { burst: setup.quota.burst / 2, ..setup.quota };
    let quota = setup.quota;
    match verb {
        Verb::Peek => Asked::boxed(quota, Peek),
        Verb::ThreeLimits => Asked::boxed(quota, ThreeLimits::new()?),
        Verb::Plan => Asked::boxed(quota, Plan(other, gcra(other)?)),
        Verb::TimedBan => Asked::boxed(quota, TimedBan),
        Verb::Override => Asked::boxed(quota, Overridden { quota: other, duration: None }),
        Verb::ExpiringOverride => {
            Asked::boxed(quota, Overridden { quota: other, duration: Some(DAY) })
        }
        Verb::ChangedQuota => Asked::boxed(quota, ChangedQuota(other)),
        Verb::Detour => Asked::boxed(quota, Detour(Limiter::new(gcra(Quota::SLOW)?), quota)),
        Verb::Calendar => Asked::boxed(quota, Calendar::new()?),
        Verb::Refund => Asked::boxed(quota, Refund),
        Verb::Settle => Asked::boxed(quota, Settle),
        Verb::Wait => Asked::boxed(quota, Wait),
        Verb::WaitAsync => Asked::boxed(quota, WaitAsync),
        Verb::Reset => Asked::boxed(quota, Reset),
        Verb::SetOverride => Asked::boxed(quota, SetOverride(gcra(other)?)),
        Verb::RemoveOverride => Asked::boxed(quota, RemoveOverride(SetOverride(gcra(other)?))),
        Verb::SetQuota => Asked::boxed(quota, WholeTable::new(setup, SetQuota([other, quota]))),
        Verb::Stats => Asked::boxed(quota, WholeTable::new(setup, ReadStats(setup.keys))),
        Verb::Batch => batch::keyed(setup),
    }
}

pub(super) fn on_caller_time(setup: &Setup) -> Result<Box<dyn Subject<Duration>>> {
    Ok(Box::new(UnkeyedLimiter::with_clock(gcra(setup.quota)?, CallerTime)))
}

struct Peek;

impl Way<u64> for Peek {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        limiter.peek(key).is_allowed()
    }
}

/// Two more limits, which no run exhausts.
struct ThreeLimits {
    daily: Limiter<u64, FixedWindow>,
    everyone: UnkeyedLimiter<Gcra>,
}

impl ThreeLimits {
    fn new() -> Result<Self> {
        Ok(Self {
            daily: Limiter::new(FixedWindow::new(Rate::new(1_000_000, DAY)?)?),
            everyone: UnkeyedLimiter::new(gcra(Quota::DEEP)?),
        })
    }
}

impl Way<u64> for ThreeLimits {
    fn prepare(&self, _limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        ensure!(self.daily.count_admitted(keys) == keys.len(), "the daily limit denied a new key");
        self.daily.ensure_stores(keys.len().try_into()?)
    }

    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        let requests =
            (limiter.request(key, 1), self.daily.request(key, 1), self.everyone.request(1));
        check_all(requests).decision.is_allowed()
    }
}

struct Plan(Quota, Gcra);

impl Way<u64> for Plan {
    fn prepare(&self, limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        let has_plan = |key| limiter.under(&self.1).check(key).limit() == u64::from(self.0.burst);
        ensure!(keys.iter().all(has_plan), "a key kept the limiter's quota");
        Ok(())
    }

    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        limiter.under(&self.1).check(key).is_allowed()
    }
}

struct TimedBan;

impl Way<u64> for TimedBan {
    fn prepare(&self, limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        for key in keys {
            limiter.set_override(key, Override::Blocked, Some(DAY))?;
        }
        Ok(())
    }
}

struct Overridden {
    quota: Quota,
    duration: Option<Duration>,
}

impl Way<u64> for Overridden {
    fn prepare(&self, limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        for key in keys {
            limiter.set_override(key, Override::Quota(gcra(self.quota)?), self.duration)?;
        }
        ensure_in_force(self.quota, limiter, keys)
    }
}

struct ChangedQuota(Quota);

impl Way<u64> for ChangedQuota {
    fn prepare(&self, limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        limiter.set_quota(gcra(self.0)?)?;
        ensure_in_force(self.0, limiter, keys)
    }
}

/// The old quota would give the same answers, so counting admissions cannot tell.
fn ensure_in_force(quota: Quota, limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
    let has_quota = |key| limiter.peek(key).limit() == u64::from(quota.burst);
    ensure!(keys.iter().all(has_quota), "a key kept its old quota");
    Ok(())
}

/// Each key has spent under a slow quota, which the limiter has since left for this one.
struct Detour(Limiter<u64, Gcra>, Quota);

impl Way<u64> for Detour {
    fn prepare(&self, _limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        ensure!(self.0.count_admitted(keys) == keys.len(), "the slow quota denied a new key");
        self.0.set_quota(gcra(self.1)?)?;
        ensure_in_force(self.1, &self.0, keys)
    }

    #[inline(always)]
    fn admits(&self, _limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        self.0.check(key).is_allowed()
    }
}

/// A month in a zone with daylight saving, which no run exhausts.
struct Calendar(Limiter<u64, CalendarWindow>);

impl Calendar {
    fn new() -> Result<Self> {
        let month = CalendarWindow::new(Rate::per_month(1 << 40), "Europe/Berlin".parse()?)?;
        Ok(Self(Limiter::new(month)))
    }
}

impl Way<u64> for Calendar {
    fn prepare(&self, _limiter: &Limiter<u64, Gcra>, keys: &[u64]) -> Result<()> {
        ensure!(self.0.count_admitted(keys) == keys.len(), "the month denied a new key");
        Ok(())
    }

    #[inline(always)]
    fn admits(&self, _limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        self.0.check(key).is_allowed()
    }
}

struct Refund;

impl Way<u64> for Refund {
    /// Counts an admission only if its permit also came back.
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        let (_, receipt) = limiter.request(key, 1).check_refundable();
        receipt.is_some_and(|receipt| limiter.refund(receipt))
    }
}

/// The real cost is above the estimate.
struct Settle;

impl Way<u64> for Settle {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        let (_, receipt) = limiter.request(key, 1).check_refundable();
        receipt.is_some_and(|receipt| limiter.settle(receipt, 2) == 0)
    }
}

/// The quota never makes it sleep.
struct Wait;

impl Way<u64> for Wait {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        limiter.request(key, 1).wait(None).is_allowed()
    }
}

/// The same in a future, which is polled once.
struct WaitAsync;

impl Way<u64> for WaitAsync {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<u64, Gcra>, key: &u64) -> bool {
        let waiting = pin!(limiter.request(key, 1).wait_async(None, |_| pending::<()>()));
        let answer = waiting.poll(&mut Context::from_waker(Waker::noop()));
        matches!(answer, Poll::Ready(decision) if decision.is_allowed())
    }
}

impl Subject<Duration> for UnkeyedLimiter<Gcra, CallerTime> {
    #[inline(always)]
    fn admits(&self, now: &Duration) -> bool {
        self.admits_n(now, 1)
    }

    #[inline(always)]
    fn admits_n(&self, now: &Duration, cost: u32) -> bool {
        self.check_n_at(cost.into(), *now).is_allowed()
    }
}
