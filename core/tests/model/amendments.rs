//! Refunds and changes of quota, as edits to a model's list of spends.

use crate::reference::{Kind, Model, Quota, Spend, Time};

/// For whom to settle what the documentation leaves open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Favour {
    Key,
    Limiter,
}

impl Model {
    /// The parts of a spend that have not come back. They return in the order of spending.
    pub(crate) fn outstanding(&self, spend: usize, now: Time) -> u128 {
        self.quota.in_use(&self.spends[..=spend], now).min(self.spends[spend].parts)
    }

    /// The most parts of a spend that a refund may withhold if others have refunded meanwhile.
    pub(crate) fn most_withheld(&self, spend: usize, now: Time) -> u128 {
        let (quota, at) = (&self.quota, self.spends[spend].at);
        let is_bucket = quota.still_counts(at, now).is_none();
        if is_bucket { quota.refill(at, now + quota.rounding()) } else { 0 }
    }

    /// Takes up to `most` parts off a spend, but none that have come back and not the first
    /// `withheld` of the others. Returns how many it took.
    pub(crate) fn refund(&mut self, spend: usize, now: Time, most: u128, withheld: u128) -> u128 {
        let parts = self.outstanding(spend, now).saturating_sub(withheld).min(most);
        self.spends[spend].parts -= parts;
        parts
    }

    /// The same usage under another quota, up to its limit.
    pub(crate) fn carried(&self, to: Quota, now: Time, favour: Favour) -> Self {
        let mut spends = if keeps_ages(&self.quota) && keeps_ages(&to) {
            let counts = |spend: &&Spend| self.quota.still_counts(spend.at, now) == Some(true);
            let dated = |spend: &Spend| Spend { at: self.dated(spend.at).min(now), ..*spend };
            self.spends.iter().filter(counts).map(dated).collect()
        } else {
            let parts = convert(self.usage(now, favour), &self.quota, &to, favour);
            vec![Spend { at: now, parts }]
        };
        let mut room = u128::from(to.limit()) * to.parts();
        for spend in spends.iter_mut().rev() {
            spend.parts = spend.parts.min(room);
            room -= spend.parts;
        }
        Self { quota: to, spends }
    }

    /// The latest instant that a window cannot tell from `at`.
    pub(crate) fn dated(&self, at: Time) -> Time {
        let Quota { kind, period, offset, .. } = self.quota;
        let Kind::SlidingWindow { segments, .. } = kind else { return at };
        ((self.quota.segment(at) + 1) * period).div_ceil(segments.into()) - offset - 1
    }

    /// The parts in use, on a clock that may be off by the rounding.
    pub(crate) fn usage(&self, now: Time, favour: Favour) -> u128 {
        match favour {
            Favour::Key => self.quota.in_use(&self.spends, now + self.quota.rounding()),
            Favour::Limiter => rounded_up(self.quota.in_use(&self.spends, now), &self.quota),
        }
    }
}

/// A fixed window is a bucket that each step fills.
pub(crate) fn keeps_ages(quota: &Quota) -> bool {
    matches!(quota.kind, Kind::SlidingWindow { .. } | Kind::SlidingLog)
}

/// Parts of `from`'s permits as parts of `to`'s, which keeps nothing finer than a nanosecond.
fn convert(parts: u128, from: &Quota, to: &Quota, favour: Favour) -> u128 {
    let whole = (parts / from.parts()).min(to.limit().into());
    let fraction = (parts % from.parts() * to.parts()).div_ceil(from.parts());
    let fraction = match favour {
        _ if !to.is_smooth() => fraction,
        _ if to.rounding() == 0 => fraction.next_multiple_of(to.refill(0, 1)),
        Favour::Key => fraction.saturating_sub(1),
        Favour::Limiter => rounded_up(fraction, to),
    };
    whole * to.parts() + fraction
}

/// Adds the rounding, which never makes a further permit.
fn rounded_up(parts: u128, quota: &Quota) -> u128 {
    (parts + quota.refill(0, quota.rounding())).min(parts.next_multiple_of(quota.parts()))
}
