//! A request's way from the layer's call to its response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Bytes;
use http::{Request, Response};
use pin_project_lite::pin_project;
use ratecore_policy::Verdict;
use ratecore_policy::ratecore::SystemClock;
use tower::Service;

use crate::response::Admitted;
use crate::{RateLimit, ResponseBody};

pin_project! {
    /// The future of [`RateLimit`].
    pub struct ResponseFuture<S, In, C = SystemClock>
    where
        S: Service<Request<In>>,
    {
        #[pin]
        state: State<S, In, C>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<S, In, C>
    where
        S: Service<Request<In>>,
    {
        Deciding { wait: Box<Deciding<S, In, C>> },
        Serving { #[pin] inner: S::Future, admission: Admitted<C> },
        Ready { response: Response<Bytes> },
    }
}

/// A request that waits for a shared store.
pub(crate) struct Deciding<S, In, C> {
    pub(crate) verdict: Pin<Box<dyn Future<Output = Verdict<C>> + Send>>,
    /// The service that was found ready, rather than a clone of it.
    pub(crate) service: RateLimit<S, C>,
    pub(crate) request: Option<Request<In>>,
}

impl<S: Service<Request<In>>, In, C> ResponseFuture<S, In, C> {
    pub(crate) fn deciding(wait: Deciding<S, In, C>) -> Self {
        Self { state: State::Deciding { wait: Box::new(wait) } }
    }

    #[inline(always)]
    pub(crate) fn serving(inner: S::Future, admission: Admitted<C>) -> Self {
        Self { state: State::Serving { inner, admission } }
    }

    pub(crate) fn ready(response: Response<Bytes>) -> Self {
        Self { state: State::Ready { response } }
    }
}

impl<S, In, Out, C> Future for ResponseFuture<S, In, C>
where
    S: Service<Request<In>, Response = Response<Out>>,
    C: Send + Sync + 'static,
{
    type Output = Result<Response<ResponseBody<Out>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                Projected::Deciding { wait } => {
                    let mut verdict = ready!(wait.verdict.as_mut().poll(cx));
                    let Deciding { service, request, .. } = &mut **wait;
                    let mut request = request.take().expect("a verdict comes only once");
                    let next = match service.layer.refusal(&verdict, &request) {
                        Some(response) => State::Ready { response },
                        None => State::Serving {
                            admission: Admitted::new(&mut verdict, request.extensions_mut()),
                            inner: service.inner.call(request),
                        },
                    };
                    state.set(next);
                }
                Projected::Serving { inner, admission } => {
                    let mut response =
                        ready!(inner.poll(cx)).inspect_err(|_| admission.break_off())?;
                    let in_flight = admission.finish(&mut response);
                    return Poll::Ready(Ok(
                        response.map(|body| ResponseBody::inner(body, in_flight))
                    ));
                }
                Projected::Ready { response } => {
                    return Poll::Ready(Ok(mem::take(response).map(ResponseBody::own)));
                }
            }
        }
    }
}

impl<S: Service<Request<In>>, In, C> fmt::Debug for ResponseFuture<S, In, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
