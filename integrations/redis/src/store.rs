//! The handle that limiters share, and the thread behind it.

use std::rc::Rc;
use std::sync::{Arc, mpsc as blocking};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{JoinHandle, LocalSet};

use crate::Error;
use crate::dispatcher::Dispatcher;
use crate::job::Job;
use crate::known::Memory;
use crate::router::Router;
use crate::settings::{LOG_INTERVAL, Settings};

/// A Redis server or cluster, as one instance sees it. Clones share the connections.
///
/// It reconnects by itself, and stops when its last clone, limiter and receipt are dropped.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<StoreInner>);

pub(crate) struct StoreInner {
    pub(crate) settings: Settings,
    pub(crate) memory: Arc<Memory>,
    jobs: UnboundedSender<Job>,
    runtime: Handle,
    warned: Mutex<Option<Instant>>,
}

impl Store {
    pub(crate) fn start(settings: Settings) -> Result<Self, Error> {
        let cannot_start =
            |cause: io::Error| Error::Setting(format!("no thread for Redis: {cause}"));
        let memory = Arc::new(Memory::new(settings.cache_budget));
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (report, first_survey) = blocking::channel();
        let serve = {
            let (settings, memory) = (settings.clone(), Arc::clone(&memory));
            move || match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    LocalSet::new().block_on(&runtime, serve(settings, memory, inbox, report));
                    runtime.shutdown_background();
                }
                Err(cause) => drop(report.send(Err(cannot_start(cause)))),
            }
        };
        thread::Builder::new().name("ratecore-redis".into()).spawn(serve).map_err(cannot_start)?;
        let runtime =
            first_survey.recv().map_err(|cause| cannot_start(io::Error::other(cause)))??;
        Ok(Self(Arc::new(StoreInner { settings, memory, jobs, runtime, warned: Mutex::new(None) })))
    }

    /// Hands `job` to the store's thread. If that is gone, dropping the job ends the caller's wait.
    pub(crate) fn submit(&self, job: Job) {
        let _ = self.0.jobs.send(job);
    }

    /// Runs `task` on the store's thread, whatever becomes of the caller.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.runtime.spawn(task)
    }

    /// A timer that works on any executor, or none.
    pub(crate) fn sleep(&self, duration: Duration) -> tokio::time::Sleep {
        let _timer = self.0.runtime.enter();
        tokio::time::sleep(duration)
    }

    /// Whether it is time to log again that decisions are being made without Redis.
    pub(crate) fn should_warn(&self) -> bool {
        let mut warned = self.0.warned.lock();
        warned.take_if(|at| at.elapsed() > LOG_INTERVAL);
        let is_due = warned.is_none();
        warned.get_or_insert_with(Instant::now);
        is_due
    }
}

async fn serve(
    settings: Settings,
    memory: Arc<Memory>,
    inbox: UnboundedReceiver<Job>,
    report: blocking::Sender<Result<Handle, Error>>,
) {
    let router = Rc::new(Router::new(settings.clone()));
    // On a refusal no store is made, so the inbox closes.
    let _ = report.send(router.survey().await.map(|()| Handle::current()));
    let dispatcher = Rc::new(Dispatcher::new(Rc::clone(&router), memory, settings));
    tokio::task::spawn_local(async move { router.maintain().await });
    dispatcher.serve(inbox).await;
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { servers, prefix, .. } = &self.0.settings;
        let servers: Vec<_> = servers.iter().map(|server| server.to_string()).collect();
        f.debug_struct("Store").field("servers", &servers).field("prefix", prefix).finish()
    }
}

/// Waits for one of this crate's futures from code that is not async.
///
/// The store has its own thread, so this cannot deadlock, even inside a runtime. There it holds
/// up a worker for as long as the timeout.
pub fn block_on<F: Future>(future: F) -> F::Output {
    // Inside a tokio task that has used its budget, a channel would never be ready.
    pollster::block_on(tokio::task::coop::unconstrained(future))
}
