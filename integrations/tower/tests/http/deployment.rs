//! Instances on the system's clock that share one server or a cluster, called without sockets.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use http::{Request, Response};
use ratecore_redis_servers::Server;
use ratecore_tower::policy::{self, Config};
use ratecore_tower::{Policies, RateLimitLayer, Status};
use tower::{Layer, ServiceExt};

use crate::harness::config;

/// Makes two tests of a function that takes the nodes of a deployment.
macro_rules! on_a_server_and_a_cluster {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn on_one_server() {
                let Some(server) = ratecore_redis_servers::Server::start() else { return };
                super::$test(&[server]);
            }

            #[test]
            fn on_a_cluster() {
                let Some(cluster) = ratecore_redis_servers::Cluster::start(3, 0) else { return };
                super::$test(cluster.nodes());
            }
        }
    )*};
}
pub(crate) use on_a_server_and_a_cluster;

/// `file` with a store whose timeout even a busy machine does not reach.
pub(crate) fn patient(file: &str, url: &str) -> Config {
    config(&format!("{file}\n[store]\nurl = '{url}'\ntimeout = '20s'"))
}

pub(crate) fn instance(file: &str, nodes: &[Server]) -> Policies {
    Policies::new(&patient(file, &nodes[0].url())).unwrap()
}

/// A GET of a path, from the address with this number.
#[derive(Clone, Copy)]
pub(crate) struct Get(pub(crate) &'static str, pub(crate) u32);

impl policy::Request for Get {
    fn method(&self) -> &str {
        "GET"
    }

    fn path(&self) -> &str {
        self.0
    }

    fn peer(&self) -> std::net::IpAddr {
        std::net::Ipv4Addr::from_bits(10 << 24 | self.1).into()
    }
}

impl Get {
    pub(crate) fn status(self, policies: &Policies) -> Status {
        *policies.check(&self).status().unwrap()
    }

    /// Sends it through the layer, to a handler that answers 200 with the status that it was given.
    pub(crate) fn send(self, policies: &Policies) -> impl Future<Output = Option<Status>> {
        let handler = tower::service_fn(async |request: Request<()>| {
            let mut response = Response::new(());
            *response.extensions_mut() = request.extensions().clone();
            Ok::<_, Infallible>(response)
        });
        let mut request = Request::get(self.0).body(()).unwrap();
        request.extensions_mut().insert(SocketAddr::new(policy::Request::peer(&self), 80));
        let response = RateLimitLayer::new(policies.clone()).layer(handler).oneshot(request);
        async { response.await.unwrap().extensions().get().copied() }
    }

    /// Sends it `times` times, and drops each future after its first poll.
    pub(crate) fn hang_up(self, policies: &Policies, times: u32) {
        for _ in 0..times {
            let response = std::pin::pin!(self.send(policies));
            let _ = response.poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

/// Only a failing test waits long.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
