//! A deterministic executor on a manual clock. It polls only tasks that have been woken, so a lost
//! wake-up shows as a task that never ends.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use ratecore::{Clock, Decision, ManualClock};

type Ready = Arc<Mutex<VecDeque<usize>>>;
type Running = (Pin<Box<dyn Future<Output = ()>>>, Waker);

#[derive(Default)]
pub(crate) struct Executor {
    pub(crate) clock: Arc<ManualClock>,
    timers: Rc<Timers>,
    tasks: RefCell<Vec<Option<Running>>>,
    ready: Ready,
    pub(crate) polls: Cell<u64>,
}

#[derive(Default)]
struct Timers {
    due: RefCell<BTreeMap<(Duration, u64), Waker>>,
    started: Cell<u64>,
}

struct Enqueue(Ready, usize);

impl Wake for Enqueue {
    fn wake(self: Arc<Self>) {
        self.0.lock().unwrap().push_back(self.1);
    }
}

/// What a task returned, and when.
pub(crate) struct Task<T> {
    id: usize,
    end: Rc<RefCell<Option<(Duration, T)>>>,
}

impl<T> Task<T> {
    pub(crate) fn ended_at(&self) -> Option<Duration> {
        self.end.borrow().as_ref().map(|&(at, _)| at)
    }

    #[track_caller]
    pub(crate) fn take(&self) -> T {
        self.end.take().expect("the task has not ended").1
    }
}

impl Task<Decision> {
    pub(crate) fn decision(&self) -> Option<Decision> {
        self.end.borrow().map(|(_, decision)| decision)
    }

    pub(crate) fn admitted_at(&self) -> Option<Duration> {
        self.end.borrow().filter(|(_, decision)| decision.is_allowed()).map(|(at, _)| at)
    }

    pub(crate) fn refused_at(&self) -> Option<Duration> {
        self.ended_at().filter(|_| self.admitted_at().is_none())
    }
}

impl Executor {
    pub(crate) fn now(&self) -> Duration {
        now(&self.clock)
    }

    /// Starts a task, and runs until every task is asleep.
    pub(crate) fn spawn<T: 'static>(&self, future: impl Future<Output = T> + 'static) -> Task<T> {
        let task = Task { id: self.tasks.borrow().len(), end: Rc::default() };
        let (end, clock) = (Rc::clone(&task.end), Arc::clone(&self.clock));
        let future = async move {
            let output = future.await;
            end.replace(Some((now(&clock), output)));
        };
        let waker = Waker::from(Arc::new(Enqueue(Arc::clone(&self.ready), task.id)));
        waker.wake_by_ref();
        self.tasks.borrow_mut().push(Some((Box::pin(future), waker)));
        self.settle();
        task
    }

    /// Drops a task's future. Whatever that wakes has yet to run.
    pub(crate) fn cancel<T>(&self, task: &Task<T>) {
        let running = self.tasks.borrow_mut()[task.id].take();
        drop(running);
    }

    /// A runtime's `sleep` function.
    pub(crate) fn sleep(&self) -> impl Fn(Duration) -> Sleep + Clone + use<> {
        let (timers, clock) = (Rc::clone(&self.timers), Arc::clone(&self.clock));
        move |duration| {
            let key = (now(&clock) + duration, timers.started.replace(timers.started.get() + 1));
            Sleep { timers: Rc::clone(&timers), clock: Arc::clone(&clock), key }
        }
    }

    pub(crate) fn sleeps(&self) -> u64 {
        self.timers.started.get()
    }

    pub(crate) fn next_timer(&self) -> Option<Duration> {
        self.timers.due.borrow().keys().next().map(|&(at, _)| at)
    }

    /// Runs what is ready or due, while the clock stands still.
    pub(crate) fn settle(&self) {
        let most = self.polls.get() + 100 * (self.tasks.borrow().len() as u64 + 1);
        loop {
            let next = self.ready.lock().unwrap().pop_front();
            match next {
                Some(id) => self.poll(id),
                None if self.next_timer().is_some_and(|at| at <= self.now()) => {
                    self.timers.due.borrow_mut().pop_first().unwrap().1.wake();
                }
                None => return,
            }
            assert!(self.polls.get() <= most, "a task is spinning");
        }
    }

    /// Moves the clock to `end`, and stops at each timer on the way.
    pub(crate) fn run_until(&self, end: Duration) {
        self.settle();
        while self.now() < end {
            self.clock.set(self.next_timer().map_or(end, |at| at.min(end)));
            self.settle();
        }
    }

    /// Runs until no timer is left.
    pub(crate) fn run(&self) {
        self.settle();
        while let Some(at) = self.next_timer() {
            self.run_until(at);
        }
    }

    fn poll(&self, id: usize) {
        let Some((mut future, waker)) = self.tasks.borrow_mut()[id].take() else { return };
        self.polls.set(self.polls.get() + 1);
        if future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            self.tasks.borrow_mut()[id] = Some((future, waker));
        }
    }
}

fn now(clock: &ManualClock) -> Duration {
    Duration::from_nanos(clock.now())
}

pub(crate) struct Sleep {
    timers: Rc<Timers>,
    clock: Arc<ManualClock>,
    key: (Duration, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if now(&self.clock) >= self.key.0 {
            return Poll::Ready(());
        }
        self.timers.due.borrow_mut().insert(self.key, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.timers.due.borrow_mut().remove(&self.key);
    }
}
