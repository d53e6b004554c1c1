//! The layer and its service.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http::{Request, Response};
use ratecore_policy::ratecore::{Clock, SystemClock};
use ratecore_policy::{Error, Policies, PolicyName, Rejection, Standing, Verdict};
use tower::{Layer, Service};

use crate::future::Deciding;
use crate::request::{NO_PEER, View};
use crate::response::{self, Admitted, Protocol};
use crate::{ResponseBody, ResponseFuture};

type Reject = dyn Fn(Rejection<'_>) -> Response<Bytes> + Send + Sync;

/// Applies [`Policies`] to each request.
///
/// It reads an [`Identity`](crate::Identity) from the request's extensions, so it goes inside the
/// layer that authenticates. For handlers, it leaves a [`Status`](crate::Status) there if a limit
/// applied, and a [`Meter`](crate::Meter) if one counts cost. A gRPC call is rejected with `RESOURCE_EXHAUSTED`, and anything else with 429.
pub struct RateLimitLayer<C = SystemClock>(Arc<LayerSettings<C>>);

struct LayerSettings<C> {
    policies: Policies<C>,
    attached: Option<PolicyName>,
    reject: Option<Arc<Reject>>,
}

impl<C: Clock> RateLimitLayer<C> {
    /// A layer that picks each request's policy by its route.
    pub fn new(policies: Policies<C>) -> Self {
        Self(Arc::new(LayerSettings { policies, attached: None, reject: None }))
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

    /// The standing of the request's caller on each of its limits, for a usage endpoint. It spends
    /// nothing. `None` if the peer's address is not known.
    pub fn standing<B>(
        &self,
        request: &Request<B>,
    ) -> Option<impl Future<Output = Vec<Standing>> + Send + use<B, C>> {
        Some(self.0.policies.standing_async(&View::new(request, None)?))
    }

    fn with(&self, attached: Option<PolicyName>, reject: Option<Arc<Reject>>) -> Self {
        Self(Arc::new(LayerSettings { policies: self.0.policies.clone(), attached, reject }))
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
    pub(crate) inner: S,
    pub(crate) layer: RateLimitLayer<C>,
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

    #[inline]
    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let LayerSettings { policies, attached, .. } = &*self.layer.0;
        let Some(view) = View::new(&request, attached.as_ref()) else {
            tracing::error!(target: "ratecore", "{NO_PEER}");
            return ResponseFuture::ready(response::misconfigured(Protocol::of(&request), NO_PEER));
        };
        if policies.is_shared() {
            let verdict = policies.check_async(&view);
            let spare = Self { inner: self.inner.clone(), layer: self.layer.clone() };
            let (service, request) = (mem::replace(self, spare), Some(request));
            return ResponseFuture::deciding(Deciding { verdict, service, request });
        }
        let mut verdict = policies.check(&view);
        match self.layer.refusal(&verdict, &request) {
            Some(response) => ResponseFuture::ready(response),
            None => {
                let admission = Admitted::new(&mut verdict, request.extensions_mut());
                ResponseFuture::serving(self.inner.call(request), admission)
            }
        }
    }
}

impl<C> RateLimitLayer<C> {
    /// The response to a request that is rejected.
    #[inline(always)]
    pub(crate) fn refusal<B>(
        &self,
        verdict: &Verdict<C>,
        request: &Request<B>,
    ) -> Option<Response<Bytes>> {
        verdict.rejection().map(|rejection| self.reject(verdict, rejection, Protocol::of(request)))
    }

    #[inline(never)]
    fn reject(
        &self,
        verdict: &Verdict<C>,
        rejection: Rejection<'_>,
        protocol: Protocol,
    ) -> Response<Bytes> {
        let mut response = match (protocol, &self.0.reject) {
            (Protocol::Http, Some(reject)) => response::custom(reject(rejection)),
            (protocol, _) => response::rejection(protocol, rejection),
        };
        response::add_headers(response.headers_mut(), verdict.headers());
        response::add_ietf_headers(response.headers_mut(), verdict);
        response
    }
}

/// Lets one service of a tonic server have a layer of its own.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService, C> tonic::server::NamedService for RateLimit<S, C> {
    const NAME: &'static str = S::NAME;
}
