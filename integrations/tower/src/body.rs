//! A response's body, whether the service or the layer wrote it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

/// Keeps a request's place under the limits on requests in flight, until it is dropped.
pub(crate) type InFlightGuard = Box<dyn Send + Sync>;

pin_project! {
    /// The inner service's body, or a rejection's. It keeps the inner body's error type.
    #[derive(Default)]
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        own: Bytes,
        in_flight: Option<InFlightGuard>,
    }
}

impl<B> ResponseBody<B> {
    pub(crate) fn inner(body: B, in_flight: Option<InFlightGuard>) -> Self {
        Self { inner: Some(body), own: Bytes::new(), in_flight }
    }

    pub(crate) fn own(own: Bytes) -> Self {
        Self { inner: None, own, in_flight: None }
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        match this.inner.as_pin_mut() {
            Some(body) => {
                let frame = ready!(body.poll_frame(cx));
                if !matches!(frame, Some(Ok(_))) {
                    *this.in_flight = None;
                }
                Poll::Ready(frame)
            }
            None => Poll::Ready(
                (!this.own.is_empty()).then(|| Ok(Frame::data(std::mem::take(this.own)))),
            ),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().map_or(self.own.is_empty(), B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(self.own.len() as u64), B::size_hint)
    }
}

impl<B: fmt::Debug> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").field("inner", &self.inner).finish_non_exhaustive()
    }
}
