//! ratecore's other ways to ask, each on GCRA and through the public API.

use std::time::Duration;

use anyhow::{Result, ensure};
use ratecore::{CallerTime, FixedWindow, Gcra, Limiter, Override, Rate, UnkeyedLimiter, check_all};

use super::{Key, Setup, Subject};
use crate::quota::Quota;

const BATCH_LEN: usize = 32;
const DAY: Duration = Duration::from_secs(86_400);

/// What takes the place of a keyed limiter's plain check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Peek,
    ThreeLimits,
    Override,
    ExpiringOverride,
    ChangedQuota,
    Refund,
    Batch,
}

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Peek => "peek",
            Self::ThreeLimits => "three-limits",
            Self::Override => "override",
            Self::ExpiringOverride => "expiring-override",
            Self::ChangedQuota => "changed-quota",
            Self::Refund => "refund",
            Self::Batch => "batch",
        }
    }
}

pub(super) fn keyed<K: Key>(verb: Verb, setup: &Setup) -> Result<Box<dyn Subject<K>>> {
    let other = Quota { burst: setup.quota.burst / 2, ..setup.quota };
    let quota = setup.quota;
    match verb {
        Verb::Peek => Asked::boxed(quota, Peek),
        Verb::ThreeLimits => Asked::boxed(quota, ThreeLimits::new()?),
        Verb::Override => Asked::boxed(quota, Overridden { quota: other, duration: None }),
        Verb::ExpiringOverride => {
            Asked::boxed(quota, Overridden { quota: other, duration: Some(DAY) })
        }
        Verb::ChangedQuota => Asked::boxed(quota, ChangedQuota(other)),
        Verb::Refund => Asked::boxed(quota, Refund),
        Verb::Batch => Asked::boxed(quota, Batch),
    }
}

pub(super) fn on_caller_time(setup: &Setup) -> Result<Box<dyn Subject<Duration>>> {
    Ok(Box::new(UnkeyedLimiter::with_clock(gcra(setup.quota)?, CallerTime)))
}

fn gcra(quota: Quota) -> Result<Gcra> {
    Ok(Gcra::new(Rate::new(quota.count.into(), quota.period)?, quota.burst.into())?)
}

/// How a verb differs from a plain check. The methods stand in for those of [`Subject`].
trait Way<K: Key>: Sync + 'static {
    fn prepare(&self, _limiter: &Limiter<K, Gcra>, _keys: &[K]) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn admits(&self, limiter: &Limiter<K, Gcra>, key: &K) -> bool {
        limiter.admits(key)
    }

    fn count_admitted(&self, limiter: &Limiter<K, Gcra>, requests: &[K]) -> usize {
        requests.iter().filter(|key| self.admits(limiter, key)).count()
    }
}

/// A limiter that is loaded like the baseline, and then asked in another way.
struct Asked<K, W> {
    limiter: Limiter<K, Gcra>,
    way: W,
}

impl<K: Key, W: Way<K>> Asked<K, W> {
    fn boxed(quota: Quota, way: W) -> Result<Box<dyn Subject<K>>> {
        Ok(Box::new(Self { limiter: Limiter::new(gcra(quota)?), way }))
    }
}

impl<K: Key, W: Way<K>> Subject<K> for Asked<K, W> {
    fn admits(&self, key: &K) -> bool {
        self.way.admits(&self.limiter, key)
    }

    fn admits_n(&self, key: &K, cost: u32) -> bool {
        self.limiter.admits_n(key, cost)
    }

    fn prepare(&self, keys: &[K]) -> Result<()> {
        self.way.prepare(&self.limiter, keys)
    }

    fn stored_keys(&self) -> Option<usize> {
        self.limiter.stored_keys()
    }

    fn count_admitted(&self, requests: &[K]) -> usize {
        self.way.count_admitted(&self.limiter, requests)
    }
}

struct Peek;

impl<K: Key> Way<K> for Peek {
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<K, Gcra>, key: &K) -> bool {
        limiter.peek(key).is_allowed()
    }
}

/// Two more limits, which no run exhausts.
struct ThreeLimits<K> {
    daily: Limiter<K, FixedWindow>,
    everyone: UnkeyedLimiter<Gcra>,
}

impl<K> ThreeLimits<K> {
    fn new() -> Result<Self> {
        Ok(Self {
            daily: Limiter::new(FixedWindow::new(Rate::new(1_000_000, DAY)?)?),
            everyone: UnkeyedLimiter::new(gcra(Quota::DEEP)?),
        })
    }
}

impl<K: Key> Way<K> for ThreeLimits<K> {
    fn prepare(&self, _limiter: &Limiter<K, Gcra>, keys: &[K]) -> Result<()> {
        ensure!(self.daily.count_admitted(keys) == keys.len(), "the daily limit denied a new key");
        self.daily.ensure_stores(keys.len().try_into()?)
    }

    #[inline(always)]
    fn admits(&self, limiter: &Limiter<K, Gcra>, key: &K) -> bool {
        let requests =
            (limiter.request(key, 1), self.daily.request(key, 1), self.everyone.request(1));
        check_all(requests).decision.is_allowed()
    }
}

struct Overridden {
    quota: Quota,
    duration: Option<Duration>,
}

impl<K: Key> Way<K> for Overridden {
    fn prepare(&self, limiter: &Limiter<K, Gcra>, keys: &[K]) -> Result<()> {
        for key in keys {
            limiter.set_override(key, Override::Quota(gcra(self.quota)?), self.duration)?;
        }
        ensure_in_force(self.quota, limiter, keys)
    }
}

struct ChangedQuota(Quota);

impl<K: Key> Way<K> for ChangedQuota {
    fn prepare(&self, limiter: &Limiter<K, Gcra>, keys: &[K]) -> Result<()> {
        limiter.set_quota(gcra(self.0)?)?;
        ensure_in_force(self.0, limiter, keys)
    }
}

/// The old quota would give the same answers, so counting admissions cannot tell.
fn ensure_in_force<K: Key>(quota: Quota, limiter: &Limiter<K, Gcra>, keys: &[K]) -> Result<()> {
    let has_quota = |key| limiter.peek(key).limit() == u64::from(quota.burst);
    ensure!(keys.iter().all(has_quota), "a key kept its old quota");
    Ok(())
}

struct Refund;

impl<K: Key> Way<K> for Refund {
    /// Counts an admission only if its permit also came back.
    #[inline(always)]
    fn admits(&self, limiter: &Limiter<K, Gcra>, key: &K) -> bool {
        let (_, receipt) = limiter.request(key, 1).check_refundable();
        receipt.is_some_and(|receipt| limiter.refund(receipt))
    }
}

struct Batch;

impl<K: Key> Way<K> for Batch {
    fn count_admitted(&self, limiter: &Limiter<K, Gcra>, requests: &[K]) -> usize {
        let mut decisions = Vec::with_capacity(BATCH_LEN);
        let admitted_of = |batch: &[K]| {
            decisions.clear();
            limiter.check_batch(batch.iter().map(|key| (key, 1)), &mut decisions);
            decisions.iter().filter(|decision| decision.is_allowed()).count()
        };
        requests.chunks(BATCH_LEN).map(admitted_of).sum()
    }
}

impl Subject<Duration> for UnkeyedLimiter<Gcra, CallerTime> {
    #[inline(always)]
    fn admits(&self, now: &Duration) -> bool {
        self.admits_n(now, 1)
    }

    #[inline(always)]
    fn admits_n(&self, now: &Duration, cost: u32) -> bool {
        self.check_at(cost.into(), *now).is_allowed()
    }
}
