//! A response's body, whether the service or the layer wrote it.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

pin_project! {
    /// The inner service's body, or a rejection's. It keeps the inner body's error type.
    #[derive(Debug, Default)]
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        own: Bytes,
    }
}

impl<B> ResponseBody<B> {
    pub(crate) fn inner(body: B) -> Self {
        Self { inner: Some(body), own: Bytes::new() }
    }

    pub(crate) fn own(own: Bytes) -> Self {
        Self { inner: None, own }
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
            Some(body) => body.poll_frame(cx),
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
