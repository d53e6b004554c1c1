//! Checks that take the shard's lock: a new key, a history, or a shard that was changing.

use core::time::Duration;

use ratecore_algorithms::History;

use super::Table;
use super::writer::Writer;
use crate::clock::Time;
use crate::{Algorithm, Decision, Nanos, lots, update};

/// What to do before trying a locked check again.
enum Retry {
    Now,
    /// The budget has no room for a longer history, unless idle keys give some back.
    AfterReclaiming(Nanos),
}

impl<A: Algorithm> Table<A> {
    #[inline(always)]
    pub(super) fn check_locked(
        &self,
        key: &[u64],
        hash: u64,
        cost: u64,
        time: impl Time,
    ) -> Decision {
        let mut may_reclaim = true;
        loop {
            if self.algorithm.max_lots() == 0 {
                // Unlocking will wait for a new slot's cache line, so send for it first.
                self.shard(key.len(), hash).prefetch_vacancy(hash);
            }
            let mut writer = self.lock(key.len(), hash);
            if self.algorithm.max_lots() != 0 {
                writer.prefetch_history(hash);
            }
            let outcome = match writer.shard.find(key, hash) {
                Some(index) => self.check_tenant(&mut writer, index, cost, time, may_reclaim),
                None => self.check_newcomer(&mut writer, key, hash, cost, time),
            };
            match outcome {
                Ok(decision) => {
                    writer.books.overflow_decisions += u64::from(decision.is_overflow());
                    return decision;
                }
                Err(Retry::Now) => {}
                Err(Retry::AfterReclaiming(now)) => {
                    drop(writer);
                    self.reclaim_histories(now);
                    may_reclaim = false;
                }
            }
        }
    }

    #[inline(always)]
    fn check_tenant(
        &self,
        writer: &mut Writer<'_>,
        index: usize,
        cost: u64,
        time: impl Time,
        may_reclaim: bool,
    ) -> Result<Decision, Retry> {
        let (algorithm, seen) = (&self.algorithm, writer.look(index));
        let mut unused = History::default();
        let history = writer.history(index).unwrap_or(&mut unused);
        let (decision, now) = update::consult(seen.word, history, algorithm, cost, time, 0);
        if cost != 0 && decision.is_allowed() {
            if let Some(capacity) = lots::wanted(algorithm, seen.word, history, now)
                && self.grow_history(history, capacity).is_none()
                && may_reclaim
            {
                return Err(Retry::AfterReclaiming(now));
            }
            if !seen.rewrite(|word| algorithm.charge(word, history, now, cost)) {
                return Err(Retry::Now);
            }
        }
        Ok(decision.with_overflow(history.is_blurred()))
    }

    #[inline(always)]
    fn check_newcomer(
        &self,
        writer: &mut Writer<'_>,
        key: &[u64],
        hash: u64,
        cost: u64,
        time: impl Time,
    ) -> Result<Decision, Retry> {
        let algorithm = &self.algorithm;
        // The key may have spent on its overflow cell while there was no room, so it starts there.
        let (inherited, mut history) = writer.cell(hash);
        let forgotten_until = writer.books.forgotten_until;
        let (decision, now) =
            update::consult(inherited, &history, algorithm, cost, time, forgotten_until);
        let mut overflow = inherited > algorithm.idle_ceiling(now);
        if cost != 0 && decision.is_allowed() {
            if now < forgotten_until {
                // A key that has since been dropped was still busy then, and this may be that key.
                let wait = Duration::from_nanos(forgotten_until - now);
                return Ok(Decision::new(algorithm.limit(), 0, wait).denied(Some(wait)));
            }
            let word = algorithm.charge(inherited, &mut history, now, cost);
            if writer.has_room() {
                writer.insert(key, hash, word, history);
            } else if self.make_room(writer, hash, now) {
                return Err(Retry::Now);
            } else {
                writer.set_cell(hash, word, history);
                // Turning the cell's window has dropped permits that its other keys spent.
                writer.books.forgotten_until = now;
                overflow = true;
            }
        }
        Ok(decision.with_overflow(overflow))
    }
}
