//! Many checks on one clock reading, with their cache misses overlapped.

use alloc::vec::Vec;

use ratecore_algorithms::Step;

use super::Table;
use crate::clock::{ReadAlready, Time};
use crate::key::Visitor;
use crate::state::Ask;
use crate::{Algorithm, Decision, Key};

/// Enough misses to keep the memory system busy, and few enough lines to stay in the first cache.
const CHUNK: usize = 32;

impl<A: Algorithm> Table<A> {
    pub(crate) fn check_batch<'k, Q: Key + ?Sized + 'k, T: Time>(
        &self,
        requests: impl Iterator<Item = (&'k Q, u64)>,
        plan: Option<&A>,
        time: T,
        decisions: &mut Vec<Decision>,
    ) {
        let mut requests = requests
            .map(|(key, cost)| (key, cost, key.pack(self.store.digest_key(), Fetch(self))))
            .fuse();
        while let Some(first) = requests.next() {
            let (mut chunk, mut len) = ([first; CHUNK], 1);
            for (place, request) in chunk[1..].iter_mut().zip(&mut requests) {
                *place = request;
                len += 1;
            }
            let (now, start) = (time.quick(), decisions.len());
            let mut any_denied = false;
            decisions.extend(chunk[..len].iter().map(
                #[inline(always)]
                |&request| {
                    let decision = self.check_fetched(request, plan, ReadAlready(now, time));
                    any_denied |= !decision.is_allowed();
                    decision
                },
            ));
            if T::CAN_LAG && any_denied {
                // A denial is confirmed only if it is narrow, which assumes a recent reading.
                let lag = time.quick().saturating_sub(now);
                if lag > Step::NARROW / 2 {
                    self.confirm(&chunk[..len], &mut decisions[start..], plan, time);
                }
            }
        }
    }

    #[inline(always)]
    fn check_fetched(
        &self,
        (key, cost, hash): (&(impl Key + ?Sized), u64, u64),
        plan: Option<&A>,
        time: impl Time,
    ) -> Decision {
        self.decide((key, Some(hash)), Ask::check(cost), plan, time).decision
    }

    /// Checks the denials again. One stands if its key has been admitted since, or the key's
    /// requests would change order.
    #[cold]
    fn confirm(
        &self,
        chunk: &[(&(impl Key + ?Sized), u64, u64)],
        decisions: &mut [Decision],
        plan: Option<&A>,
        time: impl Time,
    ) {
        for (at, &request @ (.., hash)) in chunk.iter().enumerate() {
            let mut from_here = chunk[at..].iter().zip(&decisions[at..]);
            if !from_here.any(|(&(.., other), decision)| other == hash && decision.is_allowed()) {
                decisions[at] = self.check_fetched(request, plan, time);
            }
        }
    }
}

/// Sends for a key's slot, and gives its hash.
struct Fetch<'a, A>(&'a Table<A>);

impl<A: Algorithm> Visitor for Fetch<'_, A> {
    type Output = u64;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> u64 {
        let hash = self.0.store.hashed(&key).hash;
        self.0.store.shard(self.0.layout(WIDTH), hash).prefetch(hash);
        hash
    }
}
