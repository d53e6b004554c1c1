//! One connection, and what has been learned on it.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, ConnectionAddr, FromRedisValue, RedisError, RedisResult};
use tokio::task::JoinHandle;

use crate::endpoint::Endpoint;
use crate::socket::Socket;

/// The commands that can go out in one write.
const PIPELINE: usize = 1_024;

/// It closes when dropped, so a call that holds it gets its reply even after it has been replaced.
pub(crate) struct Link {
    pub(crate) address: ConnectionAddr,
    connection: MultiplexedConnection,
    driver: JoinHandle<()>,
    writes: Arc<AtomicU64>,
    pub(crate) replies: Cell<u64>,
    /// Nothing was answered for a whole timeout, nor has been since.
    pub(crate) is_stalled: Cell<bool>,
    /// Whether a script under a key of our choosing runs here, as it may not on a cluster's node.
    pub(crate) takes_any_key: Cell<bool>,
    /// Whether all keys were found to be on one server, and when.
    pub(crate) has_one_server: Cell<Option<(bool, Instant)>>,
}

impl Link {
    pub(crate) async fn open(endpoint: &Endpoint) -> RedisResult<Self> {
        let socket = Socket::open(endpoint).await?;
        let writes = Arc::clone(&socket.writes);
        let config = AsyncConnectionConfig::new()
            .set_pipeline_buffer_size(PIPELINE)
            .set_response_timeout(None);
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&endpoint.login, socket, config).await?;
        Ok(Self {
            address: endpoint.address.clone(),
            connection,
            driver: tokio::spawn(driver),
            writes,
            replies: Cell::new(0),
            is_stalled: Cell::new(false),
            takes_any_key: Cell::new(true),
            has_one_server: Cell::new(None),
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.driver.is_finished()
    }

    /// It grows whenever anything may have been sent.
    pub(crate) fn writes(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        command.query_async(&mut self.connection.clone()).await
    }

    /// For a key whose slot is on its way to this node.
    pub(crate) async fn query_asking<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let mut both = redis::pipe();
        both.cmd("ASKING").ignore().add_command(command.clone());
        let (reply,) = both.query_async(&mut self.connection.clone()).await?;
        Ok(reply)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

pub(crate) async fn within<T>(
    patience: Duration,
    exchange: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(patience, exchange).await.unwrap_or_else(|_| Err(timed_out()))
}

pub(crate) fn timed_out() -> RedisError {
    io::Error::from(io::ErrorKind::TimedOut).into()
}
