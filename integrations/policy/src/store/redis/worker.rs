//! A thread for work that must be done even if its caller hangs up.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::time::Instant;
use std::{io, thread};

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

/// The thread stops when the last clone is dropped. Each task holds one.
#[derive(Clone)]
pub(super) struct Worker {
    runtime: Handle,
    _alive: Arc<oneshot::Sender<()>>,
}

impl Worker {
    pub(super) fn start() -> io::Result<Self> {
        let (alive, stopped) = oneshot::channel();
        let (report, started) = mpsc::channel();
        let serve = move || match runtime::Builder::new_current_thread().enable_time().build() {
            Ok(runtime) => {
                let _ = report.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(report.send(Err(cause))),
        };
        thread::Builder::new().name("ratecore-policy".into()).spawn(serve)?;
        let runtime = started.recv().map_err(io::Error::other)??;
        Ok(Self { runtime, _alive: Arc::new(alive) })
    }

    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        let this = self.clone();
        self.runtime.spawn(async move {
            let _alive = this;
            work.await
        })
    }

    /// Runs `work` to its end, and gives its output if that comes by `deadline`.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
        deadline: Instant,
    ) -> Option<T> {
        let output = {
            // The caller's executor may have no timer.
            let _timer = self.runtime.enter();
            tokio::time::timeout_at(deadline.into(), self.spawn(work))
        };
        output.await.ok()?.ok()
    }

    /// Leaves `work` to the caller's executor, and takes it over only if it is dropped unfinished.
    pub(super) fn see_through<T>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> SeenThrough<T> {
        SeenThrough { work: Some(Box::pin(work)), worker: self.clone() }
    }
}

/// The future of [`Worker::see_through`].
pub(crate) struct SeenThrough<T: 'static> {
    work: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    worker: Worker,
}

impl<T> Future for SeenThrough<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // It is taken out meanwhile, so that work that panics is not handed over.
        let mut work = self.work.take().expect("a check is not polled after it is done");
        let poll = work.as_mut().poll(cx);
        self.work = poll.is_pending().then_some(work);
        poll
    }
}

impl<T> Drop for SeenThrough<T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.worker.spawn(async move { drop(work.await) });
        }
    }
}
