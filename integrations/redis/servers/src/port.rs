//! Free loopback ports.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::Mutex;

pub(crate) const HOST: &str = "127.0.0.1";

/// The URL of a loopback port on which nothing listens.
pub fn unused_url() -> String {
    url(free())
}

pub(crate) fn url(port: u16) -> String {
    format!("redis://{HOST}:{port}")
}

/// A port that is free now. Another process may still take it first.
///
/// None is given out twice, so one test's server never answers for another's dead one.
pub(crate) fn free() -> u16 {
    static GIVEN_OUT: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

    (0..1000)
        .map(|_| TcpListener::bind((HOST, 0)).and_then(|listener| listener.local_addr()))
        .map(|address| address.expect("cannot listen on loopback").port())
        .find(|&port| GIVEN_OUT.lock().unwrap().insert(port))
        .expect("every free port has been given out")
}

/// The ports of one server.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ports {
    pub(crate) plain: u16,
    pub(crate) tls: Option<u16>,
    pub(crate) bus: Option<u16>,
}

impl Ports {
    pub(crate) fn plain() -> Self {
        Self { plain: free(), tls: None, bus: None }
    }

    pub(crate) fn with_tls() -> Self {
        Self { tls: Some(free()), ..Self::plain() }
    }

    pub(crate) fn with_bus() -> Self {
        Self { bus: Some(free()), ..Self::plain() }
    }

    pub(crate) fn args(self) -> impl Iterator<Item = String> {
        [("--port", Some(self.plain)), ("--tls-port", self.tls), ("--cluster-port", self.bus)]
            .into_iter()
            .filter_map(|(option, port)| Some([option.to_owned(), port?.to_string()]))
            .flatten()
    }
}
