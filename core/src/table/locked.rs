//! Checks that take the shard's lock: a new key, a history, or a shard that was changing.

use core::slice;
use core::time::Duration;

use ratecore_algorithms::History;

use super::shard::OTHER_QUOTA;
use super::writer::Writer;
use super::{Table, is_plain};
use crate::clock::Time;
use crate::entry::Entry;
use crate::lots::{self, Lots};
use crate::raw;
use crate::sync::Relaxed;
use crate::update::{self, Ask, Seen};
use crate::{Algorithm, Decision, Nanos};

/// A check that has come to the lock.
#[derive(Clone, Copy)]
struct Call<'a> {
    key: &'a [u64],
    hash: u64,
    ask: Ask,
    may_reclaim: bool,
}

/// What to do before trying a locked check again.
enum Retry {
    Now,
    /// The budget has no room for a longer history, unless idle keys give some back.
    AfterReclaiming(Nanos),
}

impl<A: Algorithm> Table<A> {
    #[inline(never)]
    pub(super) fn decide_locked<const WIDTH: usize>(
        &self,
        key: &[u64; WIDTH],
        hash: u64,
        ask: Ask,
        time: impl Time,
    ) -> Decision {
        let mut call = Call { key, hash, ask, may_reclaim: true };
        loop {
            if self.algorithm.max_lots() == 0 {
                // Unlocking will wait for a new slot's cache line, so send for it first.
                self.shard(WIDTH, hash).prefetch_vacancy(hash);
            }
            let mut writer = self.lock(WIDTH, hash);
            if self.algorithm.max_lots() != 0 {
                writer.prefetch_history(hash);
            }
            let slot = writer.shard.find(key, hash).map(|index| (index, writer.look(index)));
            let outcome = match slot {
                Some((index, seen)) if is_plain(seen) => {
                    self.decide_tenant(&mut writer, index, seen, &self.algorithm, call, time)
                }
                None if writer.generation() & OTHER_QUOTA == 0 => {
                    self.decide_newcomer(&mut writer, &self.algorithm, call, time)
                }
                _ => self
                    .decide_by_rule(&mut writer, slot.map(|(index, _)| index), call, time)
                    .map(|decision| update::apart(&decision)),
            };
            match outcome {
                Ok(decision) => {
                    writer.books.overflow_decisions +=
                        u64::from(decision.is_overflow() && !ask.is_peek());
                    return decision;
                }
                Err(Retry::Now) => {}
                Err(Retry::AfterReclaiming(now)) => {
                    drop(writer);
                    self.reclaim_histories(now);
                    call.may_reclaim = false;
                }
            }
        }
    }

    #[inline(never)]
    fn decide_by_rule<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        index: Option<usize>,
        call: Call<'_>,
        time: impl Time,
    ) -> Result<Decision, Retry> {
        let Some(index) = index else {
            return self.decide_newcomer(writer, &self.quota(writer), call, time);
        };
        let (seen, rule) = self.current_rule(writer, index, time);
        let now = time.ordered().min(rule.until - 1);
        let decision = match rule.verdict(call.ask.cost) {
            Some(decision) => decision,
            None => self.decide_tenant(writer, index, seen, &rule.algorithm(), call, now)?,
        };
        if !rule.ends_before_retry(&decision, now) {
            return Ok(decision);
        }
        let then = self.decision_after(writer, index, seen.word, &rule, call.ask.cost);
        let wait = if then.is_allowed() { Some(Duration::ZERO) } else { then.retry_after() };
        let until_then = Duration::from_nanos(rule.until - now);
        Ok(decision.denied(wait.map(|wait| wait.saturating_add(until_then))))
    }

    #[inline(always)]
    fn decide_tenant(
        &self,
        writer: &mut Writer<'_>,
        index: usize,
        seen: Seen<'_>,
        algorithm: &impl Algorithm,
        Call { ask, may_reclaim, .. }: Call<'_>,
        time: impl Time,
    ) -> Result<Decision, Retry> {
        let mut unused = History::default();
        let history = writer.history(index).unwrap_or(&mut unused);
        // An admission would wait for two cache misses in turn. A denial seldom needs either.
        if history.permits() < algorithm.limit() {
            for lot in history.ends().into_iter().flatten() {
                raw::prefetch(slice::from_ref(lot), 0);
            }
        }
        let (decision, now) = update::consult(seen.word, history, algorithm, ask.cost, time, 0);
        if ask.spends(&decision) {
            if let Some(capacity) = lots::wanted(algorithm, seen.word, history, now)
                && self.grow_history(history, capacity).is_none()
                && may_reclaim
            {
                return Err(Retry::AfterReclaiming(now));
            }
            if !seen.rewrite(|word| algorithm.charge(word, history, now, ask.cost)) {
                return Err(Retry::Now);
            }
        }
        Ok(decision.with_overflow(history.is_blurred()))
    }

    #[inline(always)]
    fn decide_newcomer(
        &self,
        writer: &mut Writer<'_>,
        algorithm: &impl Algorithm,
        Call { key, hash, ask, may_reclaim }: Call<'_>,
        time: impl Time,
    ) -> Result<Decision, Retry> {
        // The key may have spent on its overflow cell while there was no room, so it starts there.
        let (inherited, mut history) = writer.cell(hash);
        let forgotten_until = writer.books.forgotten_until;
        let (decision, now) =
            update::consult(inherited, &history, algorithm, ask.cost, time, forgotten_until);
        if now < forgotten_until && ask.cost != 0 && decision.is_allowed() {
            // A key that has since been dropped was still busy then, and this may be that key.
            let wait = Duration::from_nanos(forgotten_until - now);
            return Ok(Decision::new(algorithm.limit(), 0, wait).denied(Some(wait)));
        }
        let mut overflow = inherited > algorithm.idle_ceiling(now);
        if ask.spends(&decision) {
            let word = algorithm.charge(inherited, &mut history, now, ask.cost);
            let is_tight = algorithm.max_lots() > 1 && self.budget.is_tight();
            if is_tight && may_reclaim && self.reclaim(writer, now) {
                return Err(Retry::AfterReclaiming(now));
            } else if !is_tight && writer.has_room() {
                writer.insert(key, hash, word, history);
            } else if !is_tight && self.make_room(writer, hash, now) {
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

    /// Calls `change` under the lock, unless `key` has no slot.
    pub(crate) fn with_entry<R>(
        &self,
        key: &[u64],
        time: impl Time,
        change: impl FnOnce(Entry<'_, Lots>) -> R,
    ) -> Option<R> {
        let hash = self.hash(key);
        let mut writer = self.lock(key.len(), hash);
        let index = writer.shard.find(key, hash)?;
        let (seen, algorithm, until) = match writer.look(index) {
            slot if is_plain(slot) => (slot, Some(self.algorithm.into()), Nanos::MAX),
            _ => {
                let (seen, rule) = self.current_rule(&mut writer, index, time);
                (seen, rule.verdict(1).is_none().then_some(rule.algorithm()), rule.until)
            }
        };
        let mut unused = History::default();
        Some(change(Entry {
            seen,
            history: writer.history(index).unwrap_or(&mut unused),
            algorithm,
            until,
            journal: self.journal(hash),
            // Relaxed: a change that has reached this shard began before this lock was taken.
            changes: self.rules.changes.load(Relaxed),
        }))
    }
}
