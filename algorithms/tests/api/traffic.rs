//! Seeded requests, aimed at the instants and costs where an answer changes.

use ratecore_algorithms::{Algorithm, Nanos};

use crate::key::Key;
use crate::nanos;
use crate::reference::{Quota, UPTIME};

pub(crate) struct Traffic {
    state: u64,
    period: Nanos,
    now: Nanos,
}

impl Traffic {
    pub(crate) const REQUESTS: usize = 60;

    /// A run from the limiter's start, and one near the end of its promised uptime.
    pub(crate) fn runs(quota: Quota) -> [Self; 2] {
        let (period, seed) = (quota.period as Nanos, (quota.period ^ quota.offset) as u64);
        let late = UPTIME as Nanos - 10 * Self::REQUESTS as u64 * period;
        [0, late].map(|now| Self { state: seed ^ now, period, now })
    }

    /// The time and cost of the next request.
    pub(crate) fn next(&mut self, key: &Key) -> (Nanos, u64) {
        let next_permit = key.consult(self.now, key.remaining(self.now).saturating_add(1)).decision;
        let (retry, reset) = (next_permit.retry_after(), next_permit.reset_after());
        let pause = match self.below(16) {
            0..4 => 0,
            4..12 => self.below(self.period / 6 + 2),
            12..15 => retry.map_or(0, nanos).saturating_sub(self.below(2)),
            _ => (nanos(reset) + 1).saturating_sub(self.below(3)),
        };
        self.now += pause;

        let (limit, remaining) = (key.algorithm.limit(), key.remaining(self.now));
        let cost = match self.below(16) {
            0 => 0,
            1..7 => 1,
            7..10 => 1 + self.below(limit / 3 + 1),
            10 => remaining,
            11..14 => remaining.saturating_add(1 + self.below(3)),
            14 => limit.saturating_add(self.below(2)),
            _ => self.below(limit.max(1)),
        };
        (self.now, cost)
    }

    /// Now and then turns the clock back by up to two periods.
    pub(crate) fn falter(&mut self) {
        if self.below(5) == 0 {
            self.now = self.now.saturating_sub(self.below(2 * self.period));
        }
    }

    /// Scales a linear congruential generator, so that only its strong high bits count.
    fn below(&mut self, bound: u64) -> u64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((u128::from(self.state) * u128::from(bound)) >> 64) as u64
    }
}
