//! A keyed limiter's checks: the code that is compiled for its algorithm, clock and key width.
//!
//! A plain key under the limiter's first quota is decided inline. [`found`] decides any other key
//! in place, and what that cannot do goes to the [`Store`].

mod batch;
mod found;
mod refund;

use ratecore_algorithms::{Refunds, Shape};

use crate::clock::Time;
use crate::key::{Visitor, WIDTHS};
use crate::request::{LimiterId, Prepared};
use crate::state::{Answer, Ask, Retry, Seen};
use crate::store::{Hashed, Layout, Slot, Store, side_words};
use crate::sync::Backoff;
use crate::{Algorithm, Decision, Key, Nanos, Options};

pub(crate) struct Table<A> {
    /// The quota that the table was built with. It never changes, so a check reads it freely.
    first: A,
    /// For each key width, the layout of a shard under that quota.
    layouts: [Layout; WIDTHS.len()],
    pub(crate) store: Store,
    pub(crate) id: LimiterId,
}

/// What a check is asked, besides its key.
pub(crate) struct Call<'a, A, T> {
    pub(crate) ask: Ask,
    /// The quota to use in place of the limiter's.
    pub(crate) plan: Option<&'a A>,
    pub(crate) time: T,
}

impl<A, T: Copy> Clone for Call<'_, A, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, T: Copy> Copy for Call<'_, A, T> {}

/// How carefully to make one attempt.
#[derive(Clone, Copy)]
struct Care {
    /// Whether the clock is read after all earlier loads.
    is_ordered: bool,
    /// Whether the attempt gives way if the table is due to be tidied.
    may_tidy: bool,
}

impl Care {
    const FIRST_TRY: Self = Self { is_ordered: false, may_tidy: true };
}

/// Marks a branch as seldom taken. Marking the function it calls would optimise that for size.
#[cold]
#[inline]
fn rarely() {}

impl<A: Algorithm> Table<A> {
    pub(crate) fn new(first: A, options: &Options) -> Self {
        let layouts = WIDTHS.map(|width| Layout::for_side(width, side_words(&first)));
        Self { first, layouts, store: Store::new(first.into(), options), id: LimiterId::new() }
    }

    pub(crate) fn refills(&self) -> bool {
        self.first.refills()
    }

    #[inline(always)]
    fn layout(&self, width: usize) -> Layout {
        match A::IS_ONE_WORD {
            true => Layout::new(width, 0),
            false => self.layouts[Layout::directory_of(width)].with_width(width),
        }
    }

    /// Whether `slot` holds a state under the first quota, and that is the one asked for.
    #[inline(always)]
    fn is_plain(&self, slot: Slot<'_>, layout: Layout, plan: Option<&A>) -> bool {
        slot.is_plain(layout) && plan.is_none_or(|plan| plan.id() == self.first.id())
    }

    /// `hash` is the key's, if the caller has it already.
    #[inline(always)]
    pub(crate) fn decide_key(
        &self,
        key: &(impl Key + ?Sized),
        hash: Option<u64>,
        call: Call<'_, A, impl Time>,
    ) -> Answer {
        key.pack(self.store.digest_key(), Decide { table: self, hash, call })
    }

    #[inline(always)]
    fn decide<const WIDTH: usize>(
        &self,
        words: [u64; WIDTH],
        hash: u64,
        call: Call<'_, A, impl Time>,
    ) -> Answer {
        let layout = self.layout(WIDTH);
        // Copying the key for the calls below keeps it in registers until then.
        let retry = match self.store.shard(layout, hash).look(Hashed { words: &words, hash }) {
            Some(slot) if self.is_plain(slot, layout, call.plan) => {
                match self.attempt(slot.seen, &self.first, call, Care::FIRST_TRY) {
                    Ok(decision) => {
                        return Answer::new(decision, &self.first, &Refunds::default(), call.ask);
                    }
                    Err(retry) => retry,
                }
            }
            Some(slot) if slot.has(layout) => {
                if call.plan.is_none() {
                    rarely();
                }
                match self.attempt_found(slot, call, Care::FIRST_TRY) {
                    Ok(answer) => return answer,
                    Err(retry) => retry,
                }
            }
            _ => {
                rarely();
                return self.decide_absent(&{ words }, hash, Call { ..call }).copied();
            }
        };
        rarely();
        self.decide_again(retry, Hashed { words: &{ words }, hash }, Call { ..call }).copied()
    }

    /// One try at a state under `quota`, on a clock reading that it takes itself.
    #[inline(always)]
    fn attempt<T: Time>(
        &self,
        seen: Seen<'_>,
        quota: &A,
        call: Call<'_, A, T>,
        care: Care,
    ) -> Result<Decision, Retry> {
        let now = self.read_clock(call.time, care)?;
        self.attempt_at(seen, quota, call.ask, (now, T::CAN_LAG && !care.is_ordered))
    }

    #[inline(always)]
    fn read_clock(&self, time: impl Time, care: Care) -> Result<Nanos, Retry> {
        let now = time.read(care.is_ordered);
        if care.may_tidy && now >= self.store.tidy_at() { Err(Retry::Tidy) } else { Ok(now) }
    }

    #[inline(always)]
    fn attempt_at(
        &self,
        seen: Seen<'_>,
        quota: &A,
        ask: Ask,
        reading: (Nanos, bool),
    ) -> Result<Decision, Retry> {
        if quota.can_step() {
            return seen.attempt(quota, ask, reading);
        }
        let decision = self.attempt_frozen(Seen { ..seen }, &{ *quota }, Ask { ..ask }, reading)?;
        Ok(Answer::from(decision).copied().decision)
    }

    /// One try at a state that can be read only while other callers are kept out.
    #[inline(never)]
    fn attempt_frozen(
        &self,
        seen: Seen<'_>,
        quota: &A,
        ask: Ask,
        (now, may_lag): (Nanos, bool),
    ) -> Result<Decision, Retry> {
        let mut state = seen.freeze().ok_or(Retry::Raced)?;
        let trusted = |step: ratecore_algorithms::Step| match may_lag && step.is_narrow {
            true => Err(Retry::Narrow),
            false => Ok(step),
        };
        let Shape::Log { span } = quota.shape() else {
            let step = quota.step_with(seen.word, &seen.side, now, ask.cost);
            let step = trusted(step.ok_or(Retry::Account)?)?;
            if ask.spends(&step.decision) {
                state.store(&step);
            }
            return Ok(step.decision);
        };
        let mut log = self.store.open_log(seen.side, quota.limit(), span);
        log.prefetch(now, quota.limit());
        let decision = trusted(quota.consult(seen.word, &log, now, ask.cost))?.decision;
        if ask.spends(&decision) {
            state.0.word = quota.charge(seen.word, &mut log, now, ask.cost);
            log.save();
        }
        Ok(self.store.count_overflow(decision.with_overflow(log.is_coarse()), ask))
    }

    /// For a key that was not found where the first quota's layout would put it.
    #[inline(never)]
    fn decide_absent<const WIDTH: usize>(
        &self,
        words: &[u64; WIDTH],
        hash: u64,
        call: Call<'_, A, impl Time>,
    ) -> Answer {
        let (key, layout) = (Hashed { words, hash }, self.layout(WIDTH));
        if call.plan.is_none()
            && self.store.shard(layout, hash).is_plain()
            && let Some((answer, now)) =
                self.store.admit_quickly(key, (&self.first, layout), call.ask, call.time)
        {
            if now >= self.store.tidy_at() {
                self.store.tidy(now);
            }
            return answer;
        }
        self.decide_again(Retry::Absent, key, call)
    }

    /// Decides for any key, after an attempt that ended in `retry`.
    #[inline(never)]
    fn decide_again(
        &self,
        mut retry: Retry,
        key: Hashed<'_>,
        call: Call<'_, A, impl Time>,
    ) -> Answer {
        let (backoff, mut may_tidy) = (Backoff::new(), true);
        let now = || call.time.ordered();
        loop {
            retry.stand_back(&backoff);
            if retry == Retry::Tidy {
                self.store.tidy(now());
                may_tidy = false;
            }
            let care = Care { is_ordered: retry == Retry::Narrow, may_tidy };
            let outcome = match self.store.look(key) {
                Some(slot) if retry != Retry::Account => self.attempt_found(slot, call, care),
                slot => self.read_clock(call.time, care).and_then(|_| {
                    let plan = call.plan.map(|&plan| plan.into());
                    let answer = match slot {
                        Some(_) => self.store.decide_by_account(key, plan.as_ref(), call.ask, &now),
                        None => self.store.admit(key, plan.as_ref(), call.ask, &now),
                    };
                    answer.ok_or(Retry::Absent)
                }),
            };
            match outcome {
                Ok(answer) => return answer,
                Err(next) => retry = next,
            }
        }
    }

    /// What a check at `now` would do, if it would be one swap away from admitting.
    #[inline(always)]
    pub(crate) fn prepare(
        &self,
        words: &[u64],
        cost: u64,
        plan: Option<&A>,
        now: Nanos,
    ) -> Option<Prepared<'_>> {
        let (key, layout) = (self.store.hashed(words), self.layout(words.len()));
        let slot = self.store.shard(layout, key.hash).look(key)?;
        if now >= self.store.tidy_at() {
            None
        } else if self.is_plain(slot, layout, plan) {
            Prepared::new(slot.seen, &self.first, &Refunds::default(), cost, now)
        } else if slot.has(layout) {
            self.prepare_found(slot, cost, plan, now)
        } else {
            None
        }
    }
}

struct Decide<'a, A, T> {
    table: &'a Table<A>,
    hash: Option<u64>,
    call: Call<'a, A, T>,
}

impl<A: Algorithm, T: Time> Visitor for Decide<'_, A, T> {
    type Output = Answer;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> Answer {
        let hash = match self.hash {
            Some(hash) => hash,
            None => self.table.store.hashed(&key).hash,
        };
        self.table.decide(key, hash, self.call)
    }
}
