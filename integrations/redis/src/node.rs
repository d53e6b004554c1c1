//! One server: the connection to it, and its clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue,
    RedisError, RedisResult, ServerErrorKind,
};
use tokio::sync::Mutex;

use crate::store::LOG_INTERVAL;
use crate::timeline::{ClockOffset, Timeline};
use crate::{EPOCH, Error, script};

/// Nobody's request waits for a connection, so it may take longer than the store's timeout.
const MIN_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// The commands that can go out in one write.
const PIPELINE: usize = 1_024;

pub(crate) struct Node {
    pub(crate) info: ConnectionInfo,
    timeout: Duration,
    timeline: Timeline,
    /// While this is an error, commands fail at once.
    link: RefCell<RedisResult<Rc<MultiplexedConnection>>>,
    connecting: Mutex<()>,
    replies: Cell<u64>,
    offset: Cell<Option<ClockOffset>>,
    /// The last failure that was logged, and when.
    warning: RefCell<Option<(String, Instant)>>,
    owes_all_clear: Cell<bool>,
}

impl Node {
    pub(crate) fn new(info: ConnectionInfo, timeout: Duration, timeline: Timeline) -> Self {
        Self {
            info,
            timeout,
            timeline,
            link: RefCell::new(Err((ErrorKind::Io, "not connected yet").into())),
            connecting: Mutex::new(()),
            replies: Cell::new(0),
            offset: Cell::new(None),
            warning: RefCell::new(None),
            owes_all_clear: Cell::new(false),
        }
    }

    /// Where another node of the cluster is, with this one's credentials and TLS settings. A
    /// server leaves out the host when it is the one by which it was reached.
    pub(crate) fn neighbour(&self, new_host: &str, new_port: u16) -> ConnectionInfo {
        let mut address = self.info.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                if !new_host.is_empty() {
                    new_host.clone_into(host);
                }
                *port = new_port;
            }
            _ => address = ConnectionAddr::Tcp(new_host.into(), new_port),
        }
        self.info.clone().set_addr(address)
    }

    pub(crate) fn is_up(&self) -> bool {
        self.link.borrow().is_ok()
    }

    pub(crate) fn offset(&self) -> ClockOffset {
        self.offset.get().unwrap_or_default()
    }

    /// Takes in the time that the server gave for a command sent at the local time `sent`.
    pub(crate) fn observe(&self, sent: u64, unix_micros: u64) {
        self.offset.set(Some(self.timeline.sample(self.offset.get(), sent, unix_micros)));
    }

    /// Connects, unless that is done.
    pub(crate) async fn connect(&self) -> Result<(), Error> {
        let _one_at_a_time = self.connecting.lock().await;
        if self.is_up() {
            return Ok(());
        }
        match self.open().await {
            Ok(connection) => *self.link.borrow_mut() = Ok(Rc::new(connection)),
            Err(cause) => {
                let error = self.error(&cause);
                self.fail(cause);
                return Err(error);
            }
        }
        if self.owes_all_clear.take() {
            tracing::info!(target: "ratecore", server = %self.info.addr(), "Redis is back");
        }
        Ok(())
    }

    async fn open(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_pipeline_buffer_size(PIPELINE)
            .set_connection_timeout(Some(self.timeout.max(MIN_CONNECT_TIMEOUT)))
            .set_response_timeout(Some(self.timeout.max(MIN_CONNECT_TIMEOUT)));
        let client = Client::open(self.info.clone())?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd("SCRIPT").arg("LOAD").arg(script::SOURCE).exec_async(&mut connection).await?;
        self.read_clock(&mut connection).await?;
        connection.set_response_timeout(self.timeout);
        Ok(connection)
    }

    async fn read_clock(&self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        let sent = self.timeline.now();
        let (seconds, micros): (u32, u32) = redis::cmd("TIME").query_async(connection).await?;
        if u64::from(seconds) < EPOCH.as_secs() {
            return Err((ErrorKind::Io, "the server's clock is set to before 2026").into());
        }
        self.observe(sent, u64::from(seconds) * 1_000_000 + u64::from(micros));
        Ok(())
    }

    /// Keeps the connection open and the clock's estimate fresh, and finds a failure early.
    pub(crate) async fn probe(&self) -> RedisResult<()> {
        self.run(async |connection| self.read_clock(connection).await).await
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.run(async |connection| command.query_async(connection).await).await
    }

    /// For a key whose slot is on its way to this node.
    pub(crate) async fn query_asking<T: FromRedisValue>(&self, command: Cmd) -> RedisResult<T> {
        let mut both = redis::pipe();
        both.cmd("ASKING").ignore().add_command(command);
        let (reply,) = self.run(async |connection| both.query_async(connection).await).await?;
        Ok(reply)
    }

    async fn run<T>(
        &self,
        exchange: impl AsyncFnOnce(&mut MultiplexedConnection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let (link, replies) = (self.link.borrow().clone()?, self.replies.get());
        let outcome = exchange(&mut (*link).clone()).await;
        let is_broken = match &outcome {
            Ok(_) => false,
            // A server that has answered others meanwhile is only busy.
            Err(cause) if cause.is_timeout() => self.replies.get() == replies,
            // After a failover, the same name leads to the new primary.
            Err(cause) if cause.kind() == ServerErrorKind::ReadOnly.into() => true,
            Err(cause) => cause.is_io_error() || cause.kind() == ErrorKind::Parse,
        };
        let is_current = || self.link.borrow().as_ref().is_ok_and(|now| Rc::ptr_eq(now, &link));
        match &outcome {
            Ok(_) => self.replies.update(|replies| replies + 1),
            Err(cause) if is_broken && is_current() => self.fail(cause.clone()),
            Err(_) => {}
        }
        outcome
    }

    fn fail(&self, cause: RedisError) {
        let message = self.error(&cause).to_string();
        let mut warning = self.warning.borrow_mut();
        if warning.as_ref().is_none_or(|(last, at)| *last != message || at.elapsed() > LOG_INTERVAL)
        {
            tracing::warn!(target: "ratecore", cause = message, "no connection to Redis");
            *warning = Some((message, Instant::now()));
            self.owes_all_clear.set(true);
        }
        *self.link.borrow_mut() = Err(cause);
    }

    pub(crate) fn error(&self, cause: &RedisError) -> Error {
        Error::from_server(self.info.addr(), cause)
    }
}
