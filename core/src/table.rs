//! A keyed limiter's checks: the code that is compiled for its algorithm, clock and key width.
//!
//! A plain key under the limiter's first quota is decided inline. [`found`] decides any other key
//! in place, and what that cannot do goes to the [`Store`].

mod batch;
mod found;
mod pinned;
mod refund;

use ratecore_algorithms::{Refunds, Shape};

use self::pinned::Pinned;
use crate::clock::{Time, Wall};
use crate::key::{PackedKey, Visitor, WIDTHS};
use crate::request::{LimiterId, Prepared};
use crate::state::{Answer, Ask, Retry, Seen, Side};
use crate::store::{Hashed, Layout, Slot, Store, side_words};
use crate::sync::{AtomicU64, Backoff, Relaxed, Release};
use crate::{Algorithm, Decision, Key, Nanos, Options};

pub(crate) struct Table<A> {
    /// The quota that the table was built with. It never changes, so a check reads it freely.
    first: A,
    /// For each key width, the layout of a shard under that quota.
    layouts: [Layout; WIDTHS.len()],
    pinned: Pinned<A>,
    pub(crate) store: Store,
    pub(crate) id: LimiterId,
}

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
    pub(crate) fn new(first: A, options: &Options, wall: Wall) -> Self {
        let layouts = WIDTHS.map(|width| Layout::for_side(width, side_words(&first)));
        Self {
            first,
            layouts,
            pinned: Pinned::new(),
            store: Store::new(first.into(), options, wall),
            id: LimiterId::new(),
        }
    }

    #[inline(always)]
    fn layout(&self, width: usize) -> Layout {
        match A::IS_ONE_WORD {
            true => Layout::new(width, 0),
            false => self.layouts[Layout::directory_of(width)].with_width(width),
        }
    }

    /// `key`'s slot, if its shard has the first quota's layout. `hash` is the key's, if the caller
    /// has it already.
    #[inline(always)]
    fn look<Q: Key + ?Sized>(&self, key: &Q, hash: Option<u64>) -> Option<Slot<'_>> {
        match core::mem::needs_drop::<Q::Owned>() && hash.is_none() {
            true => self.look_for_text(key),
            false => key.pack(self.store.digest_key(), Look { table: self, hash }),
        }
    }

    /// A key that holds text needs a search for each of seven widths, which is most of a check's
    /// code. So this is not forced inline: a lone call site gets its own copy, and several share one.
    #[inline]
    fn look_for_text(&self, key: &(impl Key + ?Sized)) -> Option<Slot<'_>> {
        key.pack(self.store.digest_key(), Look { table: self, hash: None })
    }

    /// Whether `slot` holds a state under the first quota, and that is the one asked for.
    #[inline(always)]
    fn is_plain(&self, slot: Slot<'_>, plan: Option<&A>) -> bool {
        slot.is_plain() && plan.is_none_or(|plan| plan.id() == self.first.id())
    }

    /// Decides for `key`, under `plan` if there is one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn decide<T: Time>(
        &self,
        (key, hash): (&(impl Key + ?Sized), Option<u64>),
        ask: Ask,
        plan: Option<&A>,
        time: T,
    ) -> Answer {
        let outcome = match self.look(key, hash) {
            Some(slot) if self.is_plain(slot, plan) => {
                let decision = self.read_clock(time, Care::FIRST_TRY).and_then(
                    #[inline(always)]
                    |now| self.attempt(slot.seen, &self.first, ask, (now, T::CAN_LAG)),
                );
                match decision {
                    Ok(decision) => {
                        return Answer::new(decision, &self.first, &Refunds::default(), ask);
                    }
                    Err(retry) => retry,
                }
            }
            Some(slot) => match self.attempt_found(slot, ask, plan, time, Care::FIRST_TRY) {
                Ok(answer) => return answer,
                Err(retry) => retry,
            },
            None => Retry::Absent,
        };
        rarely();
        self.decide_slowly(key, outcome, ask, plan, time).copied()
    }

    #[inline(always)]
    fn read_clock(&self, time: impl Time, care: Care) -> Result<Nanos, Retry> {
        let now = time.read(care.is_ordered);
        if care.may_tidy && now >= self.store.tidy_at() { Err(Retry::Tidy) } else { Ok(now) }
    }

    /// One try at a state under `quota`, on a clock reading and whether that may lag.
    #[inline(always)]
    fn attempt(
        &self,
        seen: Seen<'_>,
        quota: &A,
        ask: Ask,
        reading: (Nanos, bool),
    ) -> Result<Decision, Retry> {
        if quota.can_step() {
            return seen.attempt(
                quota,
                ask,
                (self.store.wall.time_for(quota, reading.0), reading.1),
            );
        }
        // Pass copies. Taking the originals' addresses would keep them out of registers for every
        // algorithm.
        let Seen { cell, mask, word, side } = seen;
        let decision =
            self.attempt_frozen((cell, mask), (word, &{ *quota }), (side, None), ask, reading)?;
        Ok(Answer::from(decision).copied().decision)
    }

    /// One try with other callers kept out, as a log needs. So does `uncounted`, to which what is
    /// spent is added.
    #[inline(never)]
    fn attempt_frozen(
        &self,
        (cell, mask): (&AtomicU64, u64),
        (word, quota): (u64, &A),
        (side, uncounted): (Side<'_>, Option<&AtomicU64>),
        ask: Ask,
        (now, may_lag): (Nanos, bool),
    ) -> Result<Decision, Retry> {
        let (seen, now) = (Seen { cell, mask, word, side }, self.store.wall.time_for(quota, now));
        let mut state = seen.freeze().ok_or(Retry::Raced)?;
        let trusted = |step: ratecore_algorithms::Step| match may_lag && step.is_narrow {
            true => Err(Retry::Narrow),
            false => Ok(step),
        };
        let count = || {
            // Release, as for every word of a node. The thaw publishes it to the next holder.
            uncounted.inspect(|it| it.store(it.load(Relaxed).saturating_add(ask.cost), Release));
        };
        let Shape::Log { span } = quota.shape() else {
            let step = quota.step_with(seen.word, &seen.side, now, ask.cost);
            let step = trusted(step.ok_or(Retry::Account)?)?;
            if ask.spends(&step.decision) {
                state.store(step.word, step.turn);
                count();
            }
            return Ok(step.decision);
        };
        let mut log = self.store.open_log(seen.side, quota.limit(), span);
        log.prefetch(now, quota.limit());
        let decision = trusted(quota.consult(seen.word, &log, now, ask.cost))?.decision;
        if ask.spends(&decision) {
            state.0.word = quota.charge(seen.word, &mut log, now, ask.cost);
            log.save();
            count();
        }
        Ok(self.store.count_overflow(decision.with_overflow(log.is_coarse()), ask))
    }

    /// Packs the key again, which spares the inline path keeping it.
    #[inline(never)]
    fn decide_slowly(
        &self,
        key: &(impl Key + ?Sized),
        retry: Retry,
        ask: Ask,
        plan: Option<&A>,
        time: impl Time,
    ) -> Answer {
        let digest_key = self.store.digest_key();
        if retry == Retry::Absent && plan.is_none() {
            return key.pack(digest_key, Admit { table: self, ask, time });
        }
        let key = PackedKey::new(key, digest_key);
        self.decide_again(self.store.hashed(key.words()), retry, ask, plan, time)
    }

    /// Decides for any key, after an attempt that ended in `retry`.
    #[inline(never)]
    fn decide_again(
        &self,
        key: Hashed<'_>,
        mut retry: Retry,
        ask: Ask,
        plan: Option<&A>,
        time: impl Time,
    ) -> Answer {
        let (backoff, mut may_tidy) = (Backoff::new(), true);
        let now = || time.ordered();
        loop {
            retry.stand_back(&backoff);
            if retry == Retry::Tidy {
                self.tidy(now(), time);
                may_tidy = false;
            }
            let care = Care { is_ordered: retry == Retry::Narrow, may_tidy };
            let outcome = match self.store.look(key) {
                Some(slot) if retry != Retry::Account => {
                    self.attempt_found(slot, ask, plan, time, care)
                }
                slot => self.read_clock(time, care).and_then(|_| {
                    let plan = self.store.anchored(plan);
                    let answer = match slot {
                        Some(_) => self.store.decide_by_account(key, plan.as_ref(), ask, &now),
                        None => self.store.admit(key, plan.as_ref(), ask, &now),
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

    /// The work that a check does for the table about once a second.
    #[cold]
    fn tidy(&self, now: Nanos, time: impl Time) {
        self.store.wall.follow(now, time);
        self.store.tidy(now);
    }

    /// What a check at `now` would do, if it would be one swap away from admitting.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn prepare(
        &self,
        key: &(impl Key + ?Sized),
        cost: u64,
        plan: Option<&A>,
        now: Nanos,
    ) -> Option<(Answer, Prepared<'_>)> {
        let slot = self.look(key, None).filter(|_| now < self.store.tidy_at())?;
        if self.is_plain(slot, plan) {
            let now = self.store.wall.time_for(&self.first, now);
            return Prepared::new(slot.seen, &self.first, &Refunds::default(), cost, now);
        }
        let found = self.find(slot, plan, true, None).ok().filter(|found| found.is_simple(now))?;
        let now = self.store.wall.time_for(found.quota, now);
        Prepared::new(found.seen, found.quota, &found.refunds, cost, now)
    }
}

struct Look<'a, A> {
    table: &'a Table<A>,
    hash: Option<u64>,
}

impl<'a, A: Algorithm> Visitor for Look<'a, A> {
    type Output = Option<Slot<'a>>;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, words: [u64; WIDTH]) -> Option<Slot<'a>> {
        let Self { table: table @ Table { store, .. }, hash } = self;
        let key = match hash {
            Some(hash) => Hashed { words: &words, hash },
            None => store.hashed(&words),
        };
        store.shard(table.layout(WIDTH), key.hash).look(key)
    }
}

/// Decides for a key that was not where the first quota's layout would put it.
struct Admit<'a, A, T> {
    table: &'a Table<A>,
    ask: Ask,
    time: T,
}

impl<A: Algorithm, T: Time> Visitor for Admit<'_, A, T> {
    type Output = Answer;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, words: [u64; WIDTH]) -> Answer {
        self.table.admit(&words, self.ask, self.time)
    }
}

impl<A: Algorithm> Table<A> {
    #[inline(never)]
    fn admit<const WIDTH: usize>(&self, words: &[u64; WIDTH], ask: Ask, time: impl Time) -> Answer {
        let (key, layout) = (self.store.hashed(words), self.layout(WIDTH));
        let Some((answer, now)) = self.store.admit_quickly(key, (&self.first, layout), ask, time)
        else {
            return self.decide_again(key, Retry::Absent, ask, None, time);
        };
        if now >= self.store.tidy_at() {
            self.tidy(now, time);
        }
        answer
    }
}
