//! The handle that limiters share, and the thread behind it.

use std::rc::Rc;
use std::sync::{Arc, mpsc as blocking};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use parking_lot::Mutex;
use ratecore::Algorithm;
use tokio::runtime::{self, Handle};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

use crate::call::Call;
use crate::flight::Dispatcher;
use crate::format::Id;
use crate::known::Memory;
use crate::record::{Effect, Terms, Verb};
use crate::router::Router;
use crate::settings::Settings;
use crate::{Builder, Error, Limiter, OnOutage};

/// How often a lasting failure is logged.
pub(crate) const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// A Redis server or cluster, as one instance sees it. Clones share the connections.
///
/// It reconnects by itself, and stops when its last clone, limiter and receipt are dropped.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) memory: Arc<Memory>,
    calls: UnboundedSender<Call>,
    /// For its timer.
    runtime: Handle,
    warned: Mutex<Option<Instant>>,
}

impl Store {
    /// Opens the store at `url` with the default settings. One node's URL is enough for a cluster.
    ///
    /// # Errors
    ///
    /// As for [`Builder::open`].
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::builder(url).open()
    }

    /// Starts on the settings for `redis://[[user]:password@]host[:port][/database]`, or
    /// `rediss://` for TLS.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
    }

    /// The limit called `name`, which every instance that uses that name shares. In an outage,
    /// each instance enforces it alone.
    pub fn limiter<K, A: Algorithm>(&self, name: &str, algorithm: A) -> Limiter<K, A> {
        self.limiter_with(name, algorithm, OnOutage::default())
    }

    /// A [`limiter`](Self::limiter) that does something else in an outage.
    pub fn limiter_with<K, A: Algorithm>(
        &self,
        name: &str,
        algorithm: A,
        on_outage: OnOutage,
    ) -> Limiter<K, A> {
        Limiter::new(self.clone(), name, algorithm, on_outage)
    }

    pub(crate) fn start(settings: Settings) -> Result<Self, Error> {
        let cannot_start =
            |cause: io::Error| Error::Setting(format!("no thread for Redis: {cause}"));
        let memory = Arc::new(Memory::new(settings.cache_budget));
        let (calls, inbox) = mpsc::unbounded_channel();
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
        Ok(Self(Arc::new(Shared { settings, memory, calls, runtime, warned: Mutex::new(None) })))
    }

    /// Sends the call at once. Its answer comes within the timeout of `start`.
    pub(crate) fn submit(
        &self,
        (namespace, id): (&Arc<str>, Id),
        verb: Verb,
        terms: Terms,
        start: Instant,
    ) -> impl Future<Output = Result<Effect, Error>> + Send + use<> {
        let is_check = matches!(verb, Verb::Check(_) | Verb::Peek(_));
        let amendment = (!is_check).then(|| self.0.memory.amend(id));
        let (namespace, deadline) = (Arc::clone(namespace), start + self.0.settings.timeout);
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, so is `reply`, which ends the wait.
        let _ = self.0.calls.send(Call { namespace, id, verb, terms, deadline, amendment, reply });
        let store = self.clone();
        async move {
            let timed = {
                let _timer = store.0.runtime.enter();
                tokio::time::timeout_at(deadline.into(), answer)
            };
            timed.await.ok().and_then(Result::ok).unwrap_or_else(|| Err(Error::timed_out()))
        }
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
    inbox: UnboundedReceiver<Call>,
    report: blocking::Sender<Result<Handle, Error>>,
) {
    let timeline = settings.timeline.clone();
    let router = Rc::new(Router::new(settings));
    // On a refusal no store is made, so the inbox closes.
    let _ = report.send(router.survey().await.map(|()| Handle::current()));
    let dispatcher = Rc::new(Dispatcher::new(Rc::clone(&router), memory, timeline));
    tokio::task::spawn_local(async move { router.maintain().await });
    dispatcher.serve(inbox).await;
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { servers, prefix, .. } = &self.0.settings;
        let servers: Vec<_> = servers.iter().map(|server| server.addr().to_string()).collect();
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
