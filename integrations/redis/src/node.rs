//! One server: the connection to it, and its clock.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use crate::endpoint::{Deployment, Endpoint};
use crate::error::is_replica;
use crate::job::PERSISTENCE;
use crate::link::{Link, timed_out, within};
use crate::script::Reply;
use crate::sentinel::Sentinels;
use crate::settings::LOG_INTERVAL;
use crate::settings::Settings;
use crate::timeline::ClockOffset;
use crate::{Error, probe};

/// Nobody's request waits for upkeep, so it may take longer than the store's timeout.
const MIN_UPKEEP_TIMEOUT: Duration = Duration::from_secs(1);

/// A proxy can be given more servers without closing its connections.
const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Node {
    pub(crate) target: Deployment,
    settings: Rc<Settings>,
    sentinels: Sentinels,
    /// While this is an error, or is stalled, commands fail at once.
    link: RefCell<RedisResult<Rc<Link>>>,
    /// Held while connecting. It counts the attempts.
    connecting: Mutex<u64>,
    /// Told when the node needs a survey.
    trouble: Rc<Notify>,
    offset: Cell<Option<ClockOffset>>,
    /// The last failure that was logged, and when.
    warning: RefCell<Option<(String, Instant)>>,
    owes_all_clear: Cell<bool>,
}

impl Node {
    pub(crate) fn new(target: Deployment, settings: Rc<Settings>, trouble: Rc<Notify>) -> Self {
        Self {
            target,
            settings,
            sentinels: Sentinels::default(),
            link: RefCell::new(Err((ErrorKind::Io, "not connected yet").into())),
            connecting: Mutex::new(0),
            trouble,
            offset: Cell::new(None),
            warning: RefCell::new(None),
            owes_all_clear: Cell::new(false),
        }
    }

    /// `None` for a server that sentinels name, which is in no cluster.
    pub(crate) fn endpoint(&self) -> Option<&Endpoint> {
        if let Deployment::Server(endpoint) = &self.target { Some(endpoint) } else { None }
    }

    pub(crate) fn is_up(&self) -> bool {
        self.link.borrow().as_ref().is_ok_and(|link| !link.is_stalled.get())
    }

    /// Whether all keys are known to be on one server.
    pub(crate) fn has_one_server(&self) -> bool {
        let found = self.link.borrow().as_ref().ok().and_then(|link| link.has_one_server.get());
        found.is_some_and(|(has_one, _)| has_one)
    }

    pub(crate) fn offset(&self) -> ClockOffset {
        self.offset.get().unwrap_or_default()
    }

    /// Takes in the time that the server gave for a command sent at the local time `sent`.
    pub(crate) fn observe(&self, sent: u64, unix_micros: u64) {
        self.offset.set(Some(self.settings.timeline.sample(self.offset.get(), sent, unix_micros)));
    }

    /// Connects, unless the node is up.
    pub(crate) async fn connect(&self) -> Result<(), Error> {
        self.connect_if(|| !self.is_up()).await.map_err(|cause| self.error(&cause))
    }

    async fn connect_if(&self, is_needed: impl Fn() -> bool) -> RedisResult<()> {
        let mut attempts = self.connecting.lock().await;
        if !is_needed() {
            return Ok(());
        }
        *attempts += 1;
        let opened = self.open(*attempts).await;
        // A stalled connection may have come back meanwhile.
        if !is_needed() {
            return Ok(());
        }
        match opened {
            Ok(link) => {
                *self.link.borrow_mut() = Ok(Rc::new(link));
                self.log_all_clear();
                Ok(())
            }
            Err(cause) => {
                // A stalled connection is kept, as refunds must follow its late replies.
                if self.link.borrow().as_ref().is_ok_and(|link| link.is_open()) {
                    self.log_failure(&cause);
                } else {
                    self.fail(cause.clone());
                }
                Err(cause)
            }
        }
    }

    async fn open(&self, attempt: u64) -> RedisResult<Link> {
        let patience = self.upkeep_timeout();
        let endpoint = match &self.target {
            Deployment::Server(endpoint) => endpoint.clone(),
            Deployment::Monitored(service) => self.sentinels.primary(service, patience).await?,
        };
        let opened = async {
            let link = within(patience, Link::open(&endpoint)).await?;
            let sent = self.settings.timeline.now();
            let greeting = probe::greet(&link, &self.settings.prefix, attempt);
            self.observe(sent, within(patience, greeting).await?);
            Ok(link)
        };
        opened.await.inspect_err(|_| self.sentinels.prefer_another())
    }

    /// Keeps the connection open and the clock's estimate fresh, and finds a failure early.
    pub(crate) async fn probe(&self) {
        let read_clock = async |link: &Link| {
            let sent = self.settings.timeline.now();
            self.observe(sent, probe::clock(link, &self.settings.prefix).await?);
            Ok(())
        };
        let _ = self.run(self.upkeep_timeout(), read_clock).await;
    }

    /// Moves to the primary that the sentinels name. The old one may go on taking writes for a while.
    pub(crate) async fn follow_sentinels(&self) {
        let (Deployment::Monitored(service), Ok(link)) = (&self.target, self.usable_link()) else {
            return;
        };
        let primary = self.sentinels.primary(service, self.upkeep_timeout()).await;
        if primary.is_ok_and(|primary| primary.address != link.address) {
            let _ = self.connect_if(|| self.is_current(&link)).await;
        }
    }

    /// Finds out whether all keys are on one server, unless this connection has lately shown it.
    pub(crate) async fn count_servers(&self) -> RedisResult<()> {
        let link = self.usable_link()?;
        if link.has_one_server.get().is_some_and(|(_, at)| at.elapsed() < RECOUNT_INTERVAL) {
            return Ok(());
        }
        let three_round_trips = 3 * self.upkeep_timeout();
        let found = within(three_round_trips, probe::has_one_server(&link, &self.settings.prefix));
        let found = found.await;
        if found.as_ref().err().is_none_or(probe::is_for_elsewhere) {
            link.has_one_server.set(Some((found == Ok(true), Instant::now())));
        }
        found.map(drop)
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.run(self.upkeep_timeout(), async |link| link.query(command).await).await
    }

    /// Waits long past the timeout, since a late reply says what must be undone.
    pub(crate) async fn call_script(&self, command: &Cmd, is_asking: bool) -> RedisResult<Reply> {
        let exchange = async |link: &Link| match is_asking {
            true => link.query_asking(command).await,
            false => link.query(command).await,
        };
        self.run(self.settings.timeout + PERSISTENCE, exchange).await
    }

    async fn run<T>(
        &self,
        patience: Duration,
        exchange: impl AsyncFn(&Link) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let mut link = self.usable_link()?;
        let writes = link.writes();
        let mut outcome = self.watch(&link, within(patience, exchange(&link))).await;
        // The server had closed the connection, perhaps for being idle, and nothing was sent on it.
        if outcome.is_err() && !link.is_open() && link.writes() == writes {
            self.watch(&link, self.connect_if(|| self.is_current(&link))).await?;
            self.trouble.notify_one();
            link = self.usable_link()?;
            outcome = self.watch(&link, within(patience, exchange(&link))).await;
        }
        match &outcome {
            Err(cause) if cause.is_timeout() && link.is_open() => {}
            Err(cause) if needs_new_connection(cause) => {
                if self.is_current(&link) {
                    self.fail(cause.clone());
                }
            }
            _ => {
                link.replies.update(|replies| replies + 1);
                if link.is_stalled.take() && self.is_current(&link) {
                    self.log_all_clear();
                }
            }
        }
        outcome
    }

    /// Awaits `work`, and marks `link` as stalled if a whole timeout goes by without any reply.
    async fn watch<T>(&self, link: &Rc<Link>, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let replies = link.replies.get();
            if let Ok(outcome) = timeout(self.settings.timeout, &mut work).await {
                return outcome;
            }
            // A server that has answered others meanwhile is only busy.
            if link.replies.get() == replies {
                if !link.is_stalled.replace(true) && self.is_current(link) {
                    self.log_failure(&timed_out());
                    self.trouble.notify_one();
                }
                return work.await;
            }
        }
    }

    fn usable_link(&self) -> RedisResult<Rc<Link>> {
        let link = self.link.borrow().clone()?;
        if link.is_stalled.get() { Err(timed_out()) } else { Ok(link) }
    }

    fn is_current(&self, link: &Rc<Link>) -> bool {
        self.link.borrow().as_ref().is_ok_and(|current| Rc::ptr_eq(current, link))
    }

    fn upkeep_timeout(&self) -> Duration {
        // Past the store's timeout, so that a silent server counts as stalled before upkeep gives up.
        (self.settings.timeout + Duration::from_millis(10)).max(MIN_UPKEEP_TIMEOUT)
    }

    fn fail(&self, cause: RedisError) {
        self.log_failure(&cause);
        *self.link.borrow_mut() = Err(cause);
        self.trouble.notify_one();
    }

    fn log_failure(&self, cause: &RedisError) {
        let message = self.error(cause).to_string();
        let mut warning = self.warning.borrow_mut();
        if warning.as_ref().is_none_or(|(last, at)| *last != message || at.elapsed() > LOG_INTERVAL)
        {
            tracing::warn!(target: "ratecore", cause = message, "no connection to Redis");
            *warning = Some((message, Instant::now()));
            self.owes_all_clear.set(true);
        }
    }

    fn log_all_clear(&self) {
        if self.owes_all_clear.take() {
            tracing::info!(target: "ratecore", server = %self.target, "Redis is back");
        }
    }

    pub(crate) fn error(&self, cause: &RedisError) -> Error {
        Error::from_server(&self.target, matches!(self.target, Deployment::Monitored(_)), cause)
    }
}

/// A replica is among the causes because after a failover the same name leads to the new primary.
fn needs_new_connection(cause: &RedisError) -> bool {
    cause.is_io_error() || cause.kind() == ErrorKind::Parse || is_replica(cause)
}
