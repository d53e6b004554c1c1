//! Several limits in one call.
//!
//! Every limit is asked before any is charged, so a refusal writes nothing. Only a race between
//! the two passes leaves something to undo.

use core::mem;
use core::time::Duration;

use ratecore_algorithms::Ticket;

use super::{Request, Target};
use crate::clock::Time;
use crate::entry::Charge;
use crate::update::Seen;
use crate::{Decision, Nanos};

/// Charges all of `requests`, or leaves none of them charged.
///
/// They may be for different limiters, keys and algorithms. On the system clock they share one
/// reading. To charge one key of one limiter twice, add the costs: as two requests they are still
/// charged together or not at all, but a denial's wait may be too short.
///
/// ```
/// use ratecore::{FixedWindow, Gcra, Limiter, UnkeyedLimiter, check_all};
///
/// let daily = Limiter::new(FixedWindow::new("1000/day".parse()?)?);
/// let pace = Limiter::new(Gcra::new("1/min".parse()?, 1)?);
/// let everyone = UnkeyedLimiter::new(FixedWindow::new("50_000/day".parse()?)?);
/// let check = |user| check_all((daily.request(user, 1), pace.request(user, 1), everyone.request(1)));
///
/// assert!(check("alice").decision.is_allowed());
/// let second = check("alice");
/// assert_eq!((second.decision.is_allowed(), second.binding), (false, Some(1)));
/// assert_eq!(daily.check_n("alice", 0).remaining(), 999);
/// # Ok::<(), ratecore::ConfigError>(())
/// ```
#[inline(always)]
pub fn check_all(mut requests: impl Requests) -> Outcome {
    let outcome = Outcome { decision: Decision::unlimited(), binding: None };
    let mut tally = Tally { outcome, remaining: u64::MAX, next: 0, reading: None };
    requests.prepare(&mut tally);
    tally.next = 0;
    if tally.outcome.decision.is_allowed() && !requests.commit(&mut tally) {
        requests.undo();
    }
    tally.outcome
}

/// The answer to [`check_all`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a request is limited only if its decision is obeyed"]
#[non_exhaustive]
pub struct Outcome {
    /// The binding limit's decision. Of those that deny, that is the one with the longest wait,
    /// after which all pass. If all allow, it is the first with the fewest permits left.
    pub decision: Decision,
    /// The binding limit's position, counting each `None` too. `None` if there were no requests.
    pub binding: Option<usize>,
}

/// A [`Request`], or a tuple, array, slice, `Option` or mutable reference of such.
pub trait Requests: Passes {}

impl<P: Passes> Requests for P {}

pub trait Passes {
    fn prepare(&mut self, tally: &mut Tally);

    /// Stops at the first denial, and returns whether there was none.
    fn commit(&mut self, tally: &mut Tally) -> bool;

    fn undo(&mut self);
}

pub struct Tally {
    outcome: Outcome,
    /// Of the outcome's decision, while that allows.
    remaining: u64,
    next: usize,
    reading: Option<Nanos>,
}

impl Tally {
    #[inline(always)]
    fn offer(&mut self, decision: Decision) {
        let remaining = decision.remaining();
        let binds = match (decision.is_allowed(), self.outcome.decision.is_allowed()) {
            (true, true) => remaining < self.remaining || self.outcome.binding.is_none(),
            (false, false) => wait(&decision) > wait(&self.outcome.decision),
            (allows, _) => !allows,
        };
        if binds {
            (self.outcome, self.remaining) =
                (Outcome { decision, binding: Some(self.next) }, remaining);
        }
        self.next += 1;
    }
}

fn wait(denial: &Decision) -> Duration {
    denial.retry_after().unwrap_or(Duration::MAX)
}

pub(super) enum Progress<'a> {
    Unplanned,
    /// One swap away from being charged.
    Planned {
        seen: Seen<'a>,
        word: u64,
    },
    Charged,
}

impl<'a, T: Target<'a>> Request<'a, T> {
    #[cold]
    #[inline(never)]
    fn peek_slowly(&self) -> Decision {
        self.peek()
    }
}

impl<'a, T: Target<'a>> Passes for Request<'a, T> {
    #[inline(always)]
    fn prepare(&mut self, tally: &mut Tally) {
        let now = self.target.time().shared(&mut tally.reading);
        self.progress = Progress::Unplanned;
        match self.target.plan(self.cost, now) {
            Some((seen, step, stamp)) if step.decision.is_allowed() => {
                let charge = Charge { ticket: Ticket::new(&step.decision, self.cost), stamp };
                (self.progress, self.charge) =
                    (Progress::Planned { seen, word: step.word }, Some(charge));
                tally.offer(step.decision);
            }
            // The shared reading is older than this state, so it cannot be the ground for a denial.
            _ => tally.offer(self.peek_slowly()),
        }
    }

    #[inline(always)]
    fn commit(&mut self, tally: &mut Tally) -> bool {
        if let Progress::Planned { seen, word } = self.progress
            && seen.replace(word)
        {
            self.progress = Progress::Charged;
            tally.next += 1;
            return true;
        }
        let decision = self.charge();
        tally.offer(decision);
        decision.is_allowed()
    }

    #[inline(always)]
    fn undo(&mut self) {
        if let Progress::Charged = mem::replace(&mut self.progress, Progress::Unplanned)
            && let Some(charge) = self.charge
        {
            self.target.with_entry(|entry| entry.refund(charge, self.target.time()));
        }
    }
}

impl<P: Passes> Passes for Option<P> {
    #[inline(always)]
    fn prepare(&mut self, tally: &mut Tally) {
        match self {
            Some(requests) => requests.prepare(tally),
            None => tally.next += 1,
        }
    }

    #[inline(always)]
    fn commit(&mut self, tally: &mut Tally) -> bool {
        tally.next += usize::from(self.is_none());
        self.as_mut_slice().commit(tally)
    }

    #[inline(always)]
    fn undo(&mut self) {
        self.as_mut_slice().undo();
    }
}

impl<P: Passes + ?Sized> Passes for &mut P {
    #[inline(always)]
    fn prepare(&mut self, tally: &mut Tally) {
        P::prepare(self, tally);
    }

    #[inline(always)]
    fn commit(&mut self, tally: &mut Tally) -> bool {
        P::commit(self, tally)
    }

    #[inline(always)]
    fn undo(&mut self) {
        P::undo(self);
    }
}

macro_rules! sequence_passes {
    ($([$($generics:tt)*] $sequence:ty;)*) => {$(
        impl<P: Passes, $($generics)*> Passes for $sequence {
            #[inline(always)]
            fn prepare(&mut self, tally: &mut Tally) {
                for requests in self.iter_mut() {
                    requests.prepare(tally);
                }
            }

            #[inline(always)]
            fn commit(&mut self, tally: &mut Tally) -> bool {
                self.iter_mut().all(|requests| requests.commit(tally))
            }

            #[inline(always)]
            fn undo(&mut self) {
                self.iter_mut().for_each(P::undo);
            }
        }
    )*};
}

sequence_passes! {
    [] [P];
    [const N: usize] [P; N];
}

macro_rules! tuple_passes {
    ($(($($field:tt $requests:ident),*))*) => {$(
        impl<$($requests: Passes),*> Passes for ($($requests,)*) {
            #[inline(always)]
            fn prepare(&mut self, tally: &mut Tally) {
                $(self.$field.prepare(tally);)*
            }

            #[inline(always)]
            fn commit(&mut self, tally: &mut Tally) -> bool {
                $(self.$field.commit(tally))&&*
            }

            #[inline(always)]
            fn undo(&mut self) {
                $(self.$field.undo();)*
            }
        }
    )*};
}

tuple_passes! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
}
