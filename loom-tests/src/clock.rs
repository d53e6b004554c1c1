//! A clock whose quick reading can be stale, as a counter that the processor reads early is.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use loom::thread::{self, ThreadId};
use ratecore::{Clock, Nanos};

/// Within the margin in which a limiter confirms a denial.
const LAG: Nanos = 1_000;

/// A manual clock whose `now` lags on one thread, and whose `now_ordered` never does.
///
/// It has no atomics, so loom neither schedules around a reading nor makes one stale by itself.
#[derive(Clone, Debug, Default)]
pub struct LaggingClock(Rc<State>);

#[derive(Debug, Default)]
struct State {
    time: Cell<Nanos>,
    lagging: Cell<Option<ThreadId>>,
    was_confirmed: Cell<bool>,
}

impl LaggingClock {
    /// Moves the clock to this reading.
    pub fn set(&self, to: Duration) {
        self.0.time.set(to.as_nanos().try_into().unwrap());
    }

    /// Runs `action` with this thread's quick readings a microsecond behind.
    pub fn lagging<T>(&self, action: impl FnOnce() -> T) -> T {
        self.0.lagging.set(Some(thread::current().id()));
        let result = action();
        self.0.lagging.set(None);
        result
    }

    /// Whether a lagging thread has asked for an ordered reading.
    pub fn was_confirmed(&self) -> bool {
        self.0.was_confirmed.get()
    }

    fn lags_here(&self) -> bool {
        self.0.lagging.get() == Some(thread::current().id())
    }
}

impl Clock for LaggingClock {
    fn now(&self) -> Nanos {
        self.0.time.get() - if self.lags_here() { LAG } else { 0 }
    }

    fn now_ordered(&self) -> Nanos {
        self.0.was_confirmed.update(|before| before || self.lags_here());
        self.0.time.get()
    }
}
