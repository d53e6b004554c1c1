//! An unkeyed limiter's state.
//!
//! While that is a plain usage under the first quota, it is an atomic word and counters, as a key's
//! slot is. Otherwise the word stays frozen, and the state is an [`Account`] behind a lock.

use core::task::Waker;

use ratecore_algorithms::{Account, Admission, FRESH, History, Refunds, Shape, Usage};

use crate::clock::{Time, Wall};
use crate::queue::{Fingerprint, Queue, behind_waiters};
use crate::request::{Access, LimiterId, Payer, Prepared};
use crate::state::{Answer, Ask, FROZEN, Retry, Seen, Side};
use crate::sync::{AtomicU64, Backoff, Mutex, PlainAtomicU64, Relaxed, Release};
use crate::{Algorithm, AnyAlgorithm, Decision, Nanos};

/// How often a limiter with a calendar looks at the wall clock.
const FOLLOW_EVERY: Nanos = 1_000_000_000;

/// Where the history of an `A` is kept.
pub trait HasRoom {
    type Room: ratecore_algorithms::Room + Clone + Send;
}

impl<A: Algorithm> HasRoom for A {
    #[cfg(feature = "alloc")]
    type Room = alloc::vec::Vec<ratecore_algorithms::Lot>;
    #[cfg(not(feature = "alloc"))]
    type Room = A::Inline;
}

pub struct State<A: Algorithm> {
    word: AtomicU64,
    pub(super) first: A,
    #[cfg(feature = "alloc")]
    counters: alloc::boxed::Box<[AtomicU64]>,
    locked: Mutex<Locked<A>>,
    pub(super) id: LimiterId,
    pub(super) wall: Wall,
    follow_at: PlainAtomicU64,
}

pub(super) struct Locked<A: Algorithm> {
    /// It is out of date unless `frozen_word` is set.
    pub(super) account: Account<<A as HasRoom>::Room>,
    /// The quota that applies when no override does.
    pub(super) quota: AnyAlgorithm,
    queue: Queue,
    /// The word as it was when the account took over.
    frozen_word: Option<u64>,
}

impl<A: Algorithm> Locked<A> {
    /// Brings the account under the quota that is in force. Without `alloc` there is only one.
    pub(super) fn meet(&mut self, now: Nanos) {
        #[cfg(feature = "alloc")]
        self.account.meet(&self.quota, now);
        self.account.prune(now);
    }

    fn decide(&mut self, ask: Ask, now: Nanos) -> Answer {
        self.meet(now);
        #[cfg(feature = "alloc")]
        let mut decision = self.account.decide(&self.quota, now, ask.cost);
        #[cfg(not(feature = "alloc"))]
        let mut decision = self.account.consult(now, ask.cost);
        if !self.queue.is_empty() && ask.yields_to_queue() {
            let ahead = ask.ahead_in(|| self.queue.permits());
            decision = behind_waiters(&self.account, decision, (ahead, ask.cost), now);
        }
        let spent = ask.spends(&decision).then(|| self.account.spend(&decision, now, ask.cost));
        Answer { decision, admission: spent.flatten() }
    }
}

impl<A: Algorithm> State<A> {
    pub(super) fn new(first: A, wall: Wall) -> Self {
        let (quota, is_atomic) = (first.into(), Self::can_be_atomic(&first));
        let (account, frozen_word) =
            (Account::new(Usage::fresh(quota)), (!is_atomic).then_some(FRESH));
        Self {
            word: AtomicU64::new(if is_atomic { FRESH } else { FROZEN }),
            first,
            #[cfg(feature = "alloc")]
            counters: (0..crate::store::side_words(&first)).map(|_| AtomicU64::new(0)).collect(),
            locked: Mutex::new(Locked { account, quota, queue: Queue::default(), frozen_word }),
            id: LimiterId::new(),
            wall,
            follow_at: PlainAtomicU64::new(0),
        }
    }

    fn can_be_atomic(quota: &A) -> bool {
        quota.can_step() && (cfg!(feature = "alloc") || quota.shape() == Shape::Word)
    }

    #[inline(always)]
    fn look(&self) -> Seen<'_> {
        #[cfg(feature = "alloc")]
        let side = Side(&self.counters);
        #[cfg(not(feature = "alloc"))]
        let side = Side::default();
        Seen::load(&self.word, 0, side)
    }

    #[inline(always)]
    fn follow_wall(&self, now: Nanos, time: impl Time) {
        if now >= self.follow_at.load(Relaxed) {
            self.follow_at.store(now.saturating_add(FOLLOW_EVERY), Relaxed);
            self.wall.follow(now, time);
        }
    }

    /// Tells the quotas behind the lock where the timeline lies.
    fn anchor(&self, locked: &mut Locked<A>) {
        if let Some(anchor) = self.wall.anchor() {
            locked.quota = locked.quota.anchored(anchor);
            locked.account.anchor(anchor);
        }
    }

    #[inline(always)]
    fn attempt<T: Time>(&self, ask: Ask, time: T, is_ordered: bool) -> Result<Answer, Retry> {
        let seen = Some(self.look()).filter(|seen| seen.word != FROZEN).ok_or(Retry::Frozen)?;
        let now = time.read(is_ordered);
        if self.first.wall_anchor().is_some() {
            self.follow_wall(now, time);
        }
        let reading = (self.wall.time_for(&self.first, now), T::CAN_LAG && !is_ordered);
        let decision = seen.attempt(&self.first, ask, reading)?;
        Ok(Answer::new(decision, &self.first, &Refunds::default(), ask))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn decide(&self, ask: Ask, time: impl Time) -> Answer {
        match self.attempt(ask, time, false) {
            Ok(answer) => answer,
            Err(retry) => self.decide_again(retry, ask, time).copied(),
        }
    }

    #[cold]
    #[inline(never)]
    fn decide_again(&self, mut retry: Retry, ask: Ask, time: impl Time) -> Answer {
        let backoff = Backoff::new();
        loop {
            if retry == Retry::Frozen {
                // The word is frozen either because the account holds the state, or briefly while a
                // window turns.
                let mut locked = self.locked.lock();
                if locked.frozen_word.is_some() {
                    let now = time.ordered();
                    self.follow_wall(now, time);
                    self.anchor(&mut locked);
                    let answer = locked.decide(ask, now);
                    self.release(&mut locked);
                    return answer;
                }
            }
            retry.stand_back(&backoff);
            match self.attempt(ask, time, retry == Retry::Narrow) {
                Ok(answer) => return answer,
                Err(next) => retry = next,
            }
        }
    }

    /// Applies a verb to the account, and wakes the first waiter to see what came of it.
    pub(super) fn change<R>(&self, verb: impl FnOnce(&mut Locked<A>) -> R) -> R {
        let (result, head) = self.with_account(|locked| (verb(locked), locked.queue.wake_head()));
        head.into_iter().for_each(Waker::wake);
        result
    }

    pub(super) fn charge(&self, cost: u64, time: impl Time) -> Decision {
        // If the permits are there, an ordinary check spends them, ahead of any waiters.
        let decision = self.decide(Ask::check(cost).behind(0), time).decision;
        if decision.is_allowed() {
            return decision;
        }
        self.change(|locked| {
            let now = time.ordered();
            locked.meet(now);
            locked.account.charge(now, cost);
            locked.account.consult(now, 0)
        })
    }

    pub(super) fn refund(&self, admission: &Admission, permits: u64, time: impl Time) -> u64 {
        self.change(|locked| {
            let now = time.ordered();
            locked.meet(now);
            locked.account.refund(admission, permits, now)
        })
    }

    pub(super) fn with_account<R>(&self, verb: impl FnOnce(&mut Locked<A>) -> R) -> R {
        let mut locked = self.locked.lock();
        if locked.frozen_word.is_none() {
            let state = self.look().seize();
            let (Seen { word: frozen, side, .. }, quota) = (state.0, locked.quota);
            state.abandon();
            let (word, history) = match quota.shape() {
                Shape::Word => (frozen, History::default()),
                _ => quota.read_counters(frozen, &side),
            };
            (locked.account, locked.frozen_word) =
                (Account::new(Usage { quota, word, history }), Some(frozen));
        }
        self.anchor(&mut locked);
        let result = verb(&mut locked);
        self.release(&mut locked);
        result
    }

    /// Hands the state back to the atomic word, if that can hold it.
    fn release(&self, locked: &mut Locked<A>) {
        let Locked { account, quota, queue, frozen_word } = locked;
        let is_first = [quota, &account.usage.quota].map(|it| it.id()) == [self.first.id(); 2];
        if !(Self::can_be_atomic(&self.first) && is_first && account.is_plain() && queue.is_empty())
        {
            return;
        }
        // Writing the counters afresh within one segment could bring back a word that a stalled
        // thread has read beside the old ones.
        let has_turned = |frozen| quota.idle_at(account.usage.word) > quota.idle_at(frozen);
        if quota.shape() == Shape::Word || frozen_word.is_some_and(has_turned) {
            let Usage { word, history, .. } = &account.usage;
            self.word.store(quota.write_counters(*word, history, &mut self.look().side), Release);
            *frozen_word = None;
        }
    }
}

impl<'a, A: Algorithm, T: Time> Access<'a> for (&'a State<A>, T) {
    type Time = T;

    #[inline(always)]
    fn time(&self) -> T {
        self.1
    }

    #[inline(always)]
    fn limiter(&self) -> LimiterId {
        self.0.id
    }

    fn payer(&self) -> Payer {
        Payer {
            limiter: self.0.id,
            #[cfg(feature = "alloc")]
            key: None,
        }
    }

    #[inline(always)]
    fn decide(&self, ask: Ask) -> Answer {
        self.0.decide(ask, self.1)
    }

    #[inline(always)]
    fn prepare(&self, cost: u64, now: Nanos) -> Option<(Answer, Prepared<'a>)> {
        let seen = Some(self.0.look()).filter(|seen| seen.word != FROZEN)?;
        let State { first, wall, .. } = self.0;
        if first.wall_anchor().is_some() {
            self.0.follow_wall(now, self.1);
        }
        Prepared::new(seen, first, &Refunds::default(), cost, wall.time_for(first, now))
    }

    #[inline(never)]
    fn refund(&self, admission: &Admission, permits: u64) -> u64 {
        self.0.refund(admission, permits, self.1)
    }

    fn fingerprint(&self) -> Fingerprint {
        self.0.id.fingerprint(0)
    }

    fn with_queue<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        change(&mut self.0.locked.lock().queue)
    }

    fn mark_queue(&self) {
        self.0.with_account(|_| ());
    }
}
