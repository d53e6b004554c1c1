//! The usual way to share a limit: one call of a Lua script for each request.

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, IntoConnectionInfo};

use super::TIMEOUT;
use super::backend::Backend;
use super::callers::CALLERS;
use super::row::Quota;

const SCRIPT: &str = include_str!("gcra.lua");

/// Whether the request is allowed, the permits left, and the microseconds to wait.
type Answer = (bool, u64, u64);

/// Clones share the connection.
#[derive(Clone)]
pub(super) struct Baseline {
    connection: Connection,
    digest: String,
    interval_micros: u64,
    burst: u64,
}

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Baseline {
    pub(super) async fn connect(backend: &Backend, quota: Quota) -> Result<Self> {
        let mut digest = String::new();
        for node in backend.nodes() {
            digest = redis::cmd("SCRIPT").arg("LOAD").arg(SCRIPT).query(&mut node.connection())?;
        }
        Ok(Self {
            connection: Connection::open(backend).await?,
            digest,
            interval_micros: quota.interval.as_micros().try_into()?,
            burst: quota.burst,
        })
    }

    pub(super) async fn check(&mut self, key: &str) -> Result<Answer> {
        let mut call = redis::cmd("EVALSHA");
        call.arg(&self.digest).arg(1).arg(key).arg(self.interval_micros).arg(self.burst);
        Ok(match &mut self.connection {
            Connection::Single(connection) => call.query_async(connection).await?,
            Connection::Cluster(connection) => call.query_async(connection).await?,
        })
    }
}

impl Connection {
    async fn open(backend: &Backend) -> Result<Self> {
        let (url, tcp) = (backend.url(), TcpSettings::default().set_nodelay(true));
        Ok(match backend {
            Backend::Single(..) => {
                let client =
                    redis::Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
                // The default queue is shorter than the callers are many.
                let config = AsyncConnectionConfig::new()
                    .set_pipeline_buffer_size(CALLERS)
                    .set_response_timeout(Some(TIMEOUT));
                Self::Single(client.get_multiplexed_async_connection_with_config(&config).await?)
            }
            Backend::Cluster(_) => {
                let client = ClusterClient::builder([url]).tcp_settings(tcp);
                Self::Cluster(
                    client.response_timeout(TIMEOUT).build()?.get_async_connection().await?,
                )
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ratecore_redis_servers::Server;
    use tokio::runtime::Runtime;

    use super::*;

    #[test]
    fn the_script_admits_a_burst_and_then_names_the_wait() -> Result<()> {
        let Some(server) = Server::start() else { return Ok(()) };
        let url = server.url();
        let backend = Backend::Single(Box::new(server), url);
        let quota = Quota { interval: Duration::from_secs(3_600), burst: 2 };
        Runtime::new()?.block_on(async {
            let mut baseline = Baseline::connect(&backend, quota).await?;
            assert_eq!(baseline.check("alice").await?, (true, 1, 0));
            assert_eq!(baseline.check("alice").await?, (true, 0, 0));
            let (is_allowed, remaining, wait) = baseline.check("alice").await?;
            assert_eq!((is_allowed, remaining, wait.div_ceil(60_000_000)), (false, 0, 60));
            assert_eq!(baseline.check("bob").await?, (true, 1, 0));
            Ok(())
        })
    }
}
