//! Pauses and costs, relative to the instants and amounts where a key's answer changes.

use crate::reference::{Model, Time, UPTIME};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pause {
    Nanos(Time),
    /// A share of the period.
    Percent(Time),
    /// To the start of the next segment, give or take a nanosecond.
    ToBoundary(i8),
    /// To when the key has one more permit, likewise.
    ToNextPermit(i8),
    /// To when the key has its whole limit, likewise.
    ToReset(i8),
    /// Backwards, by nanoseconds.
    Back(Time),
    /// Backwards, by a share of the period.
    BackPercent(Time),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cost {
    Exactly(u64),
    /// A share of the limit, rounded up.
    Percent(u8),
    /// What the key has, give or take a little.
    Available(i8),
    /// The limit, likewise.
    Limit(i8),
}

impl Pause {
    /// A pause that would outlast the limiter is skipped, to leave time for what follows.
    pub(crate) fn end(self, now: Time, model: &Model) -> Time {
        let quota = &model.quota;
        let near = |nudge: i8, has_happened: &dyn Fn(Time) -> bool| {
            let instant = first_instant(now, has_happened)?;
            Some(instant.saturating_add_signed(nudge.into()).max(now))
        };
        let end = match self {
            Self::Nanos(nanos) => Some(now + nanos),
            Self::Percent(percent) => Some(now + quota.period * percent / 100),
            Self::ToBoundary(nudge) => near(nudge, &|at| quota.segment(at) > quota.segment(now)),
            Self::ToNextPermit(nudge) => {
                let available = model.available(now);
                near(nudge, &|at| model.available(at) > available)
            }
            Self::ToReset(nudge) => near(nudge, &|at| model.available(at) == quota.limit()),
            Self::Back(nanos) => now.checked_sub(nanos),
            Self::BackPercent(percent) => now.checked_sub(quota.period * percent / 100),
        };
        end.filter(|&end| end <= UPTIME).unwrap_or(now)
    }
}

impl Cost {
    pub(crate) fn permits(self, limit: u64, available: u64) -> u64 {
        match self {
            Self::Exactly(cost) => cost,
            Self::Percent(percent) => {
                let permits = (u128::from(limit) * u128::from(percent)).div_ceil(100);
                permits.try_into().unwrap_or(u64::MAX)
            }
            Self::Available(nudge) => available.saturating_add_signed(nudge.into()),
            Self::Limit(nudge) => limit.saturating_add_signed(nudge.into()),
        }
    }
}

/// The first instant from `now` to [`UPTIME`] by which something has happened.
fn first_instant(now: Time, has_happened: &dyn Fn(Time) -> bool) -> Option<Time> {
    let (mut low, mut high) = (now, has_happened(UPTIME).then_some(UPTIME)?);
    while low < high {
        let middle = low.midpoint(high);
        if has_happened(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Some(low)
}
