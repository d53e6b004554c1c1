//! Futures that a model polls by hand, with timers that never fire.

use std::future::{Pending, pending};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

/// A `sleep` that never ends, so that only a wake-up lets a waiter go on.
pub fn never(_: Duration) -> Pending<()> {
    pending()
}

/// A future that is polled only once it has been woken.
#[allow(missing_debug_implementations, reason = "a future has nothing to show")]
pub struct Task<T> {
    future: Option<Pin<Box<dyn Future<Output = T>>>>,
    output: Option<T>,
    is_woken: Arc<Flag>,
}

/// Not one of loom's atomics, since a model reads it only before and after its race.
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<T> Task<T> {
    /// Polls `future` once.
    pub fn start(future: impl Future<Output = T> + 'static) -> Self {
        let is_woken = Arc::new(Flag(AtomicBool::new(true)));
        let mut task = Self { future: Some(Box::pin(future)), output: None, is_woken };
        task.resume();
        task
    }

    /// Whether it has yet to end.
    pub fn is_waiting(&self) -> bool {
        self.future.is_some()
    }

    /// Polls it if it has been woken.
    pub fn resume(&mut self) {
        let waker = Waker::from(Arc::clone(&self.is_woken));
        if let Some(future) = &mut self.future
            && self.is_woken.0.swap(false, Relaxed)
            && let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
        {
            (self.future, self.output) = (None, Some(output));
        }
    }

    /// Its output. It must have ended, or have been woken and now end.
    #[track_caller]
    pub fn finish(mut self) -> T {
        self.resume();
        self.output.expect("a wake-up was lost")
    }
}
