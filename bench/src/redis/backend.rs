//! A row's own servers, and their account of the work that they have done.

use std::slice;

use anyhow::{Context, Result};
use ratecore_redis_servers::{Cluster, Server};
use redis::InfoDict;

use super::delay::delayed_url;
use super::row::{DELAY, Topology};

const PRIMARIES: usize = 3;
const NO_SERVER: &str = "there is no server to start; install redis-server or valkey-server";

pub(super) enum Backend {
    /// A server, and the URL by which clients reach it.
    Single(Box<Server>, String),
    Cluster(Cluster),
}

impl Backend {
    pub(super) fn start(topology: Topology) -> Result<Self> {
        if let Topology::Cluster = topology {
            return Cluster::start(PRIMARIES, 0).map(Self::Cluster).context(NO_SERVER);
        }
        let server = Server::start().context(NO_SERVER)?;
        let url = match topology {
            Topology::Distant => delayed_url(server.port(), DELAY)?,
            _ => server.url(),
        };
        Ok(Self::Single(Box::new(server), url))
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Single(_, url) => url.clone(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub(super) fn nodes(&self) -> &[Server] {
        match self {
            Self::Single(server, _) => slice::from_ref(server),
            Self::Cluster(cluster) => cluster.nodes(),
        }
    }

    /// The totals of all nodes since they started.
    pub(super) fn usage(&self) -> Result<Usage> {
        Ok(Usage {
            script_calls: self.nodes().iter().map(Server::script_calls).sum(),
            cpu_seconds: self.nodes().iter().map(cpu_seconds).sum::<Result<_>>()?,
        })
    }
}

fn cpu_seconds(node: &Server) -> Result<f64> {
    let info: InfoDict = redis::cmd("INFO").arg("cpu").query(&mut node.connection())?;
    let field = |name| info.get::<f64>(name).with_context(|| format!("INFO has no {name}"));
    Ok(field("used_cpu_user")? + field("used_cpu_sys")?)
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) script_calls: u64,
    pub(super) cpu_seconds: f64,
}

impl Usage {
    pub(super) fn since(self, earlier: Self) -> Self {
        Self {
            script_calls: self.script_calls - earlier.script_calls,
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
        }
    }
}
