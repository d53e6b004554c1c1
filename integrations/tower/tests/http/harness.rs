//! Servers on loopback, and a client for them.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Router;
use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ratecore_redis_servers::Server;
use ratecore_tower::policy::Config;
use ratecore_tower::policy::ratecore::ManualClock;
use ratecore_tower::{Policies, RateLimitLayer};
use tokio::net::TcpListener;

use crate::{app, logs};

pub(crate) const MINUTE: u64 = 60;
pub(crate) const HOUR: u64 = 60 * MINUTE;
pub(crate) const DAY: u64 = 24 * HOUR;
/// The Unix time at which every test starts: 2029-12-31T12:00:00Z.
pub(crate) const START: u64 = 1_893_412_800;

/// Add this to a file to let [`Call::ip`] choose the client's address.
pub(crate) const TRUST_LOOPBACK: &str = "\n[client_ip]\ntrusted_proxies = '127.0.0.1/32'\n";

pub(crate) type Clock = Arc<ManualClock>;

pub(crate) fn seconds_in(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(START + seconds)
}

pub(crate) fn config(toml: &str) -> Config {
    toml.parse().unwrap()
}

/// How long the default window holds a permit that is spent as a segment starts.
pub(crate) const fn held_for(period: u64) -> u64 {
    period + period / 60
}

/// A file whose one policy, with these settings, applies to every request.
pub(crate) fn only_policy(settings: &str) -> String {
    format!("fallback = 'only'\n[policy.only]\n{settings}\n")
}

/// A layer whose clock stands still.
pub(crate) fn layer(toml: &str) -> RateLimitLayer<Clock> {
    RateLimitLayer::new(policies(&config(toml), Clock::default()))
}

pub(crate) fn policies(config: &Config, clock: Clock) -> Policies<Clock> {
    Policies::with_clock(config, clock, seconds_in(0)).unwrap()
}

/// Runs `test` on a file as it is, and then with a `[store]` added. It is given the file's text.
pub(crate) async fn in_both_stores(toml: &str, test: impl AsyncFn(&str)) {
    test(toml).await;
    let Some(server) = Server::start() else { return };
    println!("through Redis");
    logs::take();
    test(&format!("{toml}\n[store]\nurl = '{}'\ntimeout = '10s'\n", server.url())).await;
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    logs::capture();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves `app` until the test ends.
pub(crate) async fn serve(app: Router) -> Client {
    let (listener, address) = listen().await;
    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    Client::new(address)
}

/// The example server's application.
pub(crate) struct Demo {
    pub(crate) policies: Policies<Clock>,
    pub(crate) clock: Clock,
    pub(crate) client: Client,
}

impl Demo {
    pub(crate) async fn start(toml: &str) -> Self {
        Self::start_with(&config(toml), &[]).await
    }

    pub(crate) async fn start_with(config: &Config, attachments: &[&str]) -> Self {
        let clock = Clock::default();
        let policies = policies(config, Arc::clone(&clock));
        let client = serve(app::build(policies.clone(), attachments).unwrap()).await;
        Self { policies, clock, client }
    }

    pub(crate) fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub(crate) fn call(&self, line: &str) -> Call {
        self.client.call(line)
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) http: hyper_util::client::legacy::Client<HttpConnector, Empty<Bytes>>,
    address: SocketAddr,
}

impl Client {
    pub(crate) fn new(address: SocketAddr) -> Self {
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http();
        Self { http, address }
    }

    /// `line` is a path for a GET, or a method and a path.
    pub(crate) fn call(&self, line: &str) -> Call {
        let (method, path) = line.split_once(' ').unwrap_or(("GET", line));
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        Call { client: self.clone(), request: request.body(Empty::new()).unwrap() }
    }
}

/// A request that can be varied, and sent any number of times.
#[derive(Clone)]
pub(crate) struct Call {
    client: Client,
    pub(crate) request: Request<Empty<Bytes>>,
}

impl Call {
    pub(crate) fn header(&self, name: &str, value: &str) -> Self {
        let mut call = self.clone();
        let name = http::HeaderName::try_from(name).unwrap();
        call.request
            .headers_mut()
            .insert(name, http::HeaderValue::from_bytes(value.as_bytes()).unwrap());
        call
    }

    /// Sets an attribute of the caller's identity.
    pub(crate) fn with(&self, attribute: &str, value: &str) -> Self {
        self.header(&format!("x-demo-{attribute}"), value)
    }

    /// Sets the client's address, as a proxy would.
    pub(crate) fn ip(&self, address: &str) -> Self {
        self.header("x-forwarded-for", address)
    }

    pub(crate) async fn send(&self) -> Reply {
        let (head, body) =
            self.client.http.request(self.request.clone()).await.unwrap().into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// Asserts that each of `count` requests gets `status`.
    pub(crate) async fn gets(&self, status: u16, count: u64) {
        for nth in 1..=count {
            let reply = self.send().await;
            assert_eq!(reply.status, status, "{nth} of {count}: {:?}: {reply:?}", self.request);
        }
    }

    /// Asserts that exactly `count` more requests pass, and returns the rejection after them.
    pub(crate) async fn admits(&self, count: u64) -> Reply {
        self.gets(200, count).await;
        let reply = self.send().await;
        assert_eq!(reply.status, 429, "after {count}: {:?}: {reply:?}", self.request);
        reply
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Reply {
    pub(crate) fn retry_after(&self) -> Option<u64> {
        self.number("retry-after")
    }

    /// `X-RateLimit-Limit`, `-Remaining` and `-Reset`, which must come together.
    pub(crate) fn figures(&self) -> Option<[u64; 3]> {
        let figures =
            ["limit", "remaining", "reset"].map(|name| self.number(&format!("x-ratelimit-{name}")));
        figures.iter().any(Option::is_some).then(|| figures.map(Option::unwrap))
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }

    fn number(&self, name: &str) -> Option<u64> {
        Some(self.headers.get(name)?.to_str().unwrap().parse().unwrap())
    }
}
