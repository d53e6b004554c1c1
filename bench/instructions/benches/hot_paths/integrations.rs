//! A request's way through a policy file, alone and in the tower layer.
//!
//! Policies seed their tables at random, so these counts repeat closely rather than exactly.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::mem;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::UNIX_EPOCH;

use http::{Request, Response};
use ratecore::ManualClock;
use ratecore_policy::Policies;
use ratecore_tower::RateLimitLayer;
use tower::{Layer, Service};

use crate::workload::{CALLS, KEYS, Workload, clock, ids};

const FILE: &str = "
policy.login = { routes = ['POST /api/login'], rate = '5/min', key = 'ip' }
policy.orders = { routes = ['GET /api/orders/{id}'], rate = '20/s', key = ['user', 'ip'] }
";
const PATH: &str = "/api/orders/42";

fn policies() -> Policies<&'static ManualClock> {
    Policies::with_clock(&FILE.parse().unwrap(), clock(), UNIX_EPOCH).unwrap()
}

fn peers() -> impl Iterator<Item = IpAddr> {
    ids().map(|id| Ipv4Addr::from_bits(0x0a00_0000 | id as u32).into())
}

pub fn policy() -> Workload {
    let policies = policies();
    Workload::for_each(peers().map(Get), move |request| {
        let verdict = policies.check(request);
        verdict.status().is_some() && verdict.rejection().is_none()
    })
}

pub fn tower_layer() -> Workload {
    let mut service = RateLimitLayer::new(policies()).layer(Handler);
    let request = |peer| Request::get(PATH).extension(SocketAddr::new(peer, 443)).body(()).unwrap();
    // The service consumes its requests, so there is one for each call of the warm-up and the run.
    let peers = Vec::from_iter(peers()).into_iter().cycle();
    let mut requests = Vec::from_iter(peers.take(2 * CALLS).map(request)).into_iter();

    let mut is_limited_and_served = move |request| {
        let mut context = Context::from_waker(Waker::noop());
        assert!(service.poll_ready(&mut context).is_ready());
        matches!(
            pin!(service.call(request)).poll(&mut context),
            Poll::Ready(Ok(response)) if response.status().is_success() && !response.headers().is_empty()
        )
    };
    Workload::new(move || {
        requests.by_ref().take(KEYS).map(&mut is_limited_and_served).filter(|&yes| yes).count()
    })
}

struct Get(IpAddr);

impl ratecore_policy::Request for Get {
    fn method(&self) -> &str {
        "GET"
    }

    fn path(&self) -> &str {
        PATH
    }

    fn peer(&self) -> IpAddr {
        self.0
    }
}

#[derive(Clone)]
struct Handler;

impl Service<Request<()>> for Handler {
    type Response = Response<()>;
    type Error = Infallible;
    type Future = Ready<Result<Response<()>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<()>) -> Self::Future {
        // Freeing it is none of the layer's work, and would make the count depend more on libc.
        mem::forget(request);
        ready(Ok(Response::new(())))
    }
}
