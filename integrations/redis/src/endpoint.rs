//! Where a server is, and how to log in to it.

use std::fmt;

use redis::{ConnectionAddr, RedisConnectionInfo};

#[cfg(feature = "tls")]
use crate::tls::Tls;

#[derive(Clone)]
pub(crate) struct Endpoint {
    /// A TCP address or a Unix socket. It says nothing of TLS.
    pub(crate) address: ConnectionAddr,
    pub(crate) login: RedisConnectionInfo,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Tls>,
}

impl Endpoint {
    /// Another server that this one has named, with the same credentials and TLS settings. A server
    /// leaves out the host when it is the one by which it was reached.
    pub(crate) fn neighbour(&self, host: &str, port: u16) -> Self {
        let host = match &self.address {
            ConnectionAddr::Tcp(own, _) if host.is_empty() => own,
            _ => host,
        };
        Self { address: ConnectionAddr::Tcp(host.into(), port), ..self.clone() }
    }
}

/// What one URL names.
#[derive(Clone)]
pub(crate) enum Deployment {
    Server(Endpoint),
    /// Whichever server the sentinels say is the primary.
    Monitored(Service),
}

/// A primary and its replicas, which sentinels know by a name.
#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) name: String,
    /// There is at least one.
    pub(crate) sentinels: Vec<Endpoint>,
    /// For the primary. The sentinels have their own.
    pub(crate) login: RedisConnectionInfo,
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(endpoint) => endpoint.address.fmt(f),
            Self::Monitored(Service { name, sentinels, .. }) => {
                let addresses = Vec::from_iter(sentinels.iter().map(|it| it.address.to_string()));
                write!(f, "{}/{name}", addresses.join(","))
            }
        }
    }
}
