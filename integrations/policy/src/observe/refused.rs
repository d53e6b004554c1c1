//! The callers that a policy has refused most lately, in a fixed number of places.
//!
//! This is the Space-Saving algorithm: a newcomer takes the lightest place and inherits its weight.
//! So no flood of callers can push out one who has more than a place's share of the refusals.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use hashbrown::DefaultHashBuilder;
use ratecore::Nanos;

use super::offender::CallerName;
use crate::LimitName;
use crate::secrets::scrubbed;

const PLACES: usize = 64;
const HALF_LIFE: Nanos = 60_000_000_000;

/// A caller that a policy has refused, or that a trial would have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// Its key, such as `user alice`. A secret is shown as a short digest.
    pub caller: String,
    /// The limit that refused it.
    pub limit: LimitName,
    /// Its refusals since it got on the list. The count halves each minute.
    pub count: u64,
}

#[derive(Default)]
pub(super) struct MostRefused {
    hasher: DefaultHashBuilder,
    /// Each caller's hash and weight, apart from the rest so that they are quick to search.
    weights: Vec<(u64, u64)>,
    callers: Vec<(CallerName, LimitName, u64)>,
    halved_at: Nanos,
}

impl MostRefused {
    pub(super) fn count(&mut self, limit: LimitName, caller: CallerName, now: Nanos) {
        self.age(now);
        let hash = self.hasher.hash_one((limit, caller));
        let known = self.weights.iter().position(|&(other, _)| other == hash);
        if known.is_none() && self.weights.len() < PLACES {
            self.weights.push((hash, 1));
            return self.callers.push((caller, limit, 1));
        }
        let lightest = || (0..PLACES).min_by_key(|&place| self.weights[place].1).unwrap_or(0);
        let place = known.unwrap_or_else(lightest);
        self.weights[place] = (hash, self.weights[place].1 + 1);
        self.callers[place] = (caller, limit, known.map_or(0, |place| self.callers[place].2) + 1);
    }

    /// The most refused first.
    pub(super) fn list(&mut self, now: Nanos) -> Vec<Refused> {
        self.age(now);
        let recent = self.callers.iter().filter(|&&(.., count)| count != 0);
        let refused = |&(caller, limit, count): &(CallerName, _, _)| Refused {
            caller: scrubbed(&caller),
            limit,
            count,
        };
        let mut list = Vec::from_iter(recent.map(refused));
        list.sort_by_key(|refused| Reverse(refused.count));
        list
    }

    fn age(&mut self, now: Nanos) {
        if self.weights.is_empty() {
            self.halved_at = now;
        }
        let halvings = now.saturating_sub(self.halved_at) / HALF_LIFE;
        if halvings != 0 {
            self.halved_at += halvings * HALF_LIFE;
            let counts = self.callers.iter_mut().map(|(.., count)| count);
            let weights = self.weights.iter_mut().map(|(_, weight)| weight);
            counts.chain(weights).for_each(|number| *number >>= halvings.min(63));
        }
    }
}
