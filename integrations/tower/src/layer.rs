//! The layer and its service.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http::{Request, Response};
use ratecore_policy::ratecore::{Clock, SystemClock};
use ratecore_policy::{Error, Policies, PolicyName, Rejection, Verdict};
use tower::{Layer, Service};

use crate::future::{Deciding, State};
use crate::request::{NO_PEER, View};
use crate::response::{self, Admission, Protocol};
use crate::{ResponseBody, ResponseFuture};

type Reject = dyn Fn(Rejection<'_>) -> Response<Bytes> + Send + Sync;

/// Applies [`Policies`] to each request.
///
/// It reads an [`Identity`](crate::Identity) from the request's extensions, so it goes inside the
/// layer that authenticates. For handlers, it leaves a [`Status`](crate::Status) there if a limit
/// applied. A gRPC call is rejected with `RESOURCE_EXHAUSTED`, and anything else with 429.
pub struct RateLimitLayer<C = SystemClock>(Arc<Settings<C>>);

struct Settings<C> {
    policies: Policies<C>,
    attached: Option<PolicyName>,
    reject: Option<Arc<Reject>>,
}

impl<C: Clock> RateLimitLayer<C> {
    /// A layer that picks each request's policy by its route.
    pub fn new(policies: Policies<C>) -> Self {
        Self(Arc::new(Settings { policies, attached: None, reject: None }))
    }

    /// A layer that applies the policy `name` to every request, whatever its route.
    ///
    /// # Errors
    ///
    /// If there is no such policy.
    pub fn for_policy(&self, name: &str) -> Result<Self, Error> {
        Ok(self.with(Some(self.0.policies.attach(name)?), self.0.reject.clone()))
    }

    /// Answers HTTP rejections with what `reject` returns, plus the rate limit headers. A status
    /// that is left at 200 becomes 429.
    ///
    /// ```
    /// use ratecore_tower::{Policies, RateLimitLayer};
    ///
    /// let policies = Policies::new(&r#"policy.api = { rate = "60/min", key = "ip" }"#.parse()?)?;
    /// let layer = RateLimitLayer::new(policies).on_rejection(|rejection| {
    ///     http::Response::new(format!("Too much {}", rejection.status().policy).into())
    /// });
    /// # Ok::<(), ratecore_tower::policy::Error>(())
    /// ```
    #[must_use]
    pub fn on_rejection(
        self,
        reject: impl Fn(Rejection<'_>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        self.with(self.0.attached, Some(Arc::new(reject)))
    }

    fn with(&self, attached: Option<PolicyName>, reject: Option<Arc<Reject>>) -> Self {
        Self(Arc::new(Settings { policies: self.0.policies.clone(), attached, reject }))
    }
}

impl<C> Clone for RateLimitLayer<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C> fmt::Debug for RateLimitLayer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").field("attached", &self.0.attached).finish_non_exhaustive()
    }
}

impl<S, C> Layer<S> for RateLimitLayer<C> {
    type Service = RateLimit<S, C>;

    fn layer(&self, inner: S) -> RateLimit<S, C> {
        RateLimit { inner, layer: self.clone() }
    }
}

/// The service that [`RateLimitLayer`] makes.
#[derive(Clone, Debug)]
pub struct RateLimit<S, C = SystemClock> {
    inner: S,
    layer: RateLimitLayer<C>,
}

impl<S, C, In, Out> Service<Request<In>> for RateLimit<S, C>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone,
    C: Clock + Send + Sync + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In, C>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Settings { policies, attached, .. } = &*self.layer.0;
        let Some(view) = View::new(&request, attached.as_ref()) else {
            tracing::error!(target: "ratecore", "{NO_PEER}");
            let response = response::misconfigured(Protocol::of(&request), NO_PEER);
            return ResponseFuture::new(State::Ready { response });
        };
        if policies.is_shared() {
            let verdict = policies.check_async(&view);
            let spare = Self { inner: self.inner.clone(), layer: self.layer.clone() };
            let (service, request) = (mem::replace(self, spare), Some(request));
            let wait = Box::new(Deciding { verdict, service, request });
            return ResponseFuture::new(State::Deciding { wait });
        }
        let verdict = policies.check(&view);
        ResponseFuture::new(self.obey(verdict, request))
    }
}

impl<S, C> RateLimit<S, C> {
    #[inline(always)]
    pub(crate) fn obey<In>(
        &mut self,
        verdict: Verdict<C>,
        mut request: Request<In>,
    ) -> State<S, In, C>
    where
        S: Service<Request<In>>,
    {
        if let Some(rejection) = verdict.rejection() {
            let mut response = match (Protocol::of(&request), &self.layer.0.reject) {
                (Protocol::Http, Some(reject)) => response::custom(reject(rejection)),
                (protocol, _) => response::rejection(protocol, rejection),
            };
            response::add_headers(response.headers_mut(), verdict.headers());
            return State::Ready { response };
        }
        if let Some(&status) = verdict.status() {
            request.extensions_mut().insert(status);
        }
        State::Serving { admission: Admission::new(verdict), inner: self.inner.call(request) }
    }
}

/// Lets one service of a tonic server have a layer of its own.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService, C> tonic::server::NamedService for RateLimit<S, C> {
    const NAME: &'static str = S::NAME;
}
