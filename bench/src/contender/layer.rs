//! Tower layers around a service that does nothing.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use anyhow::{Context as _, Result, bail};
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use ratecore_tower::policy::config::Config;
use ratecore_tower::{Identity, Policies, RateLimitLayer};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::{KeyExtractor, PeerIpKeyExtractor, SmartIpKeyExtractor};
use tower_governor::{GovernorError, GovernorLayer};

use super::{Contender, Subject, policy};
use crate::quota::Quota;
use crate::stopwatch::Stopwatch;

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Where a layer finds out who the client is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Peer,
    ForwardedFor,
    User,
}

/// What sets one client's requests apart.
#[derive(Clone)]
pub(crate) struct Client {
    peer: SocketAddr,
    forwarded_for: Option<HeaderValue>,
    identity: Option<Identity>,
}

impl Client {
    pub(crate) fn direct(address: IpAddr) -> Self {
        Self { peer: SocketAddr::new(address, 50_000), forwarded_for: None, identity: None }
    }

    pub(crate) fn forwarded(address: IpAddr) -> Self {
        Self { forwarded_for: address.to_string().parse().ok(), ..Self::direct(PROXY) }
    }

    pub(crate) fn signed_in(identity: Identity) -> Self {
        Self { identity: Some(identity), ..Self::direct(PROXY) }
    }

    fn request(&self) -> Request<()> {
        let mut request = Request::new(());
        request.extensions_mut().insert(ConnectInfo(self.peer));
        if let Some(address) = &self.forwarded_for {
            request.headers_mut().insert(X_FORWARDED_FOR, address.clone());
        }
        if let Some(identity) = &self.identity {
            request.extensions_mut().insert(identity.clone());
        }
        request
    }
}

#[derive(Clone)]
struct UserKeyExtractor;

impl KeyExtractor for UserKeyExtractor {
    type Key = String;

    fn extract<T>(&self, request: &Request<T>) -> Result<String, GovernorError> {
        let user = request.extensions().get::<Identity>().and_then(|identity| identity.get("user"));
        user.map(str::to_owned).ok_or(GovernorError::UnableToExtractKey)
    }
}

/// The service behind `contender`'s layer. The floor has no layer.
pub(crate) fn server(
    contender: Contender,
    quota: Quota,
    source: Source,
    algorithm: policy::Algorithm,
) -> Result<Box<dyn Subject<Client>>> {
    match (contender, source) {
        (Contender::Ratecore, _) => {
            let key = if source == Source::User { "user" } else { "ip" };
            let mut config: Config = policy::keyed_by(key, quota, algorithm).parse()?;
            config.fallback = Some(policy::NAME.into());
            if source == Source::ForwardedFor {
                config.client_ip.trusted_proxies = vec![PROXY.into()];
            }
            let layer = RateLimitLayer::new(Policies::new(&config)?);
            Ok(Box::new(Server(layer.layer(empty_service()))))
        }
        (Contender::TowerGovernor, Source::Peer) => governed(quota, PeerIpKeyExtractor),
        (Contender::TowerGovernor, Source::ForwardedFor) => governed(quota, SmartIpKeyExtractor),
        (Contender::TowerGovernor, Source::User) => governed(quota, UserKeyExtractor),
        (Contender::Headers, _) => Ok(Box::new(Server(empty_service().map_response(with_headers)))),
        (Contender::Floor, _) => Ok(Box::new(Server(empty_service()))),
        _ => bail!("it has no tower layer"),
    }
}

fn governed(
    quota: Quota,
    extractor: impl KeyExtractor<Key: Send + Sync> + Sync + 'static,
) -> Result<Box<dyn Subject<Client>>> {
    let config = GovernorConfigBuilder::default()
        .period(quota.period / quota.count)
        .burst_size(quota.burst)
        .key_extractor(extractor)
        .use_headers()
        .finish()
        .with_context(|| format!("tower_governor cannot express {quota:?}"))?;
    Ok(Box::new(Server(GovernorLayer::new(config).layer(empty_service()))))
}

/// The values are constants, so nothing is formatted or allocated for them.
fn with_headers(mut response: Response<Body>) -> Response<Body> {
    const fn header(name: &'static str, value: &'static str) -> (HeaderName, HeaderValue) {
        (HeaderName::from_static(name), HeaderValue::from_static(value))
    }
    for (name, value) in [
        const { header("x-ratelimit-limit", "1000") },
        const { header("x-ratelimit-remaining", "999") },
        const { header("x-ratelimit-reset", "60") },
    ] {
        response.headers_mut().insert(name, value);
    }
    response
}

fn empty_service()
-> impl Service<Request<()>, Response = Response<Body>, Error = Infallible> + Clone + Sync {
    service_fn(|request| {
        drop(black_box(request));
        ready(Ok(Response::new(Body::empty())))
    })
}

struct Server<S>(S);

impl<S, B> Subject<Client> for Server<S>
where
    S: Service<Request<()>, Response = Response<B>, Error = Infallible> + Clone + Sync,
{
    fn admits(&self, client: &Client) -> bool {
        serves(&mut self.0.clone(), client)
    }

    fn admits_n(&self, client: &Client, cost: u32) -> bool {
        (0..cost).all(|_| self.admits(client))
    }

    fn count_admitted(&self, requests: &[Client]) -> usize {
        let mut service = self.0.clone();
        requests.iter().filter(|client| serves(&mut service, client)).count()
    }

    fn time_each(&self, requests: &[Client], stopwatch: &mut Stopwatch) -> usize {
        let mut service = self.0.clone();
        requests.iter().filter(|client| stopwatch.time(|| serves(&mut service, client))).count()
    }
}

/// Takes a request from its making to the drop of its response. Nothing here waits, so there is no
/// runtime to time.
fn serves<S, B>(service: &mut S, client: &Client) -> bool
where
    S: Service<Request<()>, Response = Response<B>, Error = Infallible>,
{
    let mut context = Context::from_waker(Waker::noop());
    assert!(service.poll_ready(&mut context).is_ready(), "the service is not ready");
    let request = black_box(client.request());
    let Poll::Ready(Ok(response)) = pin!(service.call(request)).poll(&mut context) else {
        panic!("the response is not ready");
    };
    match black_box(&response).status() {
        StatusCode::OK => true,
        StatusCode::TOO_MANY_REQUESTS => false,
        status => panic!("the service answered {status}"),
    }
}
