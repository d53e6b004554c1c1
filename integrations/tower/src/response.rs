//! Rejections, and what is done to a response on its way out.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use ratecore_policy::ratecore::Clock;
use ratecore_policy::{Figures, Header, Rejection, Verdict};

use crate::number;

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const RESOURCE_EXHAUSTED: &str = "8";
const INTERNAL: &str = "13";

/// Put this in a response's extensions to say whether the request failed, for limits that count
/// only failures. Without it, a status from 400 up or a gRPC error is a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed(pub bool);

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Http,
    Grpc,
}

impl Protocol {
    pub(crate) fn of<B>(request: &Request<B>) -> Self {
        match request.headers().get(CONTENT_TYPE) {
            Some(kind) if kind.as_bytes().starts_with(b"application/grpc") => Self::Grpc,
            _ => Self::Http,
        }
    }
}

pub(crate) fn rejection(protocol: Protocol, rejection: Rejection<'_>) -> Response<Bytes> {
    match protocol {
        Protocol::Http => {
            http(StatusCode::TOO_MANY_REQUESTS, rejection.content_type(), rejection.body().into())
        }
        Protocol::Grpc => {
            let mut response = grpc(RESOURCE_EXHAUSTED, "rate limit exceeded");
            // gRPC clients that retry wait this long, and give up if it is negative.
            let wait = rejection.status().decision.retry_after();
            let millis = wait.map_or(-1, |wait| {
                i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
            });
            response.headers_mut().insert("grpc-retry-pushback-ms", millis.into());
            response
        }
    }
}

pub(crate) fn custom(mut response: Response<Bytes>) -> Response<Bytes> {
    if response.status() == StatusCode::OK {
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
    }
    response
}

pub(crate) fn misconfigured(protocol: Protocol, message: &'static str) -> Response<Bytes> {
    match protocol {
        Protocol::Http => {
            http(StatusCode::INTERNAL_SERVER_ERROR, "text/plain; charset=utf-8", message.into())
        }
        Protocol::Grpc => grpc(INTERNAL, message),
    }
}

fn http(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A call that fails before any message has its status in the headers, and no body.
fn grpc(status: &'static str, message: &'static str) -> Response<Bytes> {
    let mut response = http(StatusCode::OK, "application/grpc", Bytes::new());
    response.headers_mut().insert(GRPC_STATUS, HeaderValue::from_static(status));
    response.headers_mut().insert("grpc-message", HeaderValue::from_static(message));
    response
}

#[inline(always)]
pub(crate) fn add_headers(headers: &mut HeaderMap, figures: impl Iterator<Item = (Header, u64)>) {
    for (header, value) in figures {
        headers.insert(name(header), number::header_value(value));
    }
}

#[inline(always)]
fn name(header: Header) -> HeaderName {
    match header {
        Header::Limit => const { HeaderName::from_static(Header::Limit.name()) },
        Header::Remaining => const { HeaderName::from_static(Header::Remaining.name()) },
        Header::Reset => const { HeaderName::from_static(Header::Reset.name()) },
        Header::RetryAfter => RETRY_AFTER,
    }
}

/// What is left to do for an admitted request. A whole verdict would make every future large.
pub(crate) struct Admission<C> {
    figures: Figures,
    /// Only if a limit must hear whether the request succeeded.
    verdict: Option<Box<Verdict<C>>>,
}

impl<C> Admission<C> {
    #[inline(always)]
    pub(crate) fn new(verdict: Verdict<C>) -> Self {
        let figures = verdict.headers();
        Self { figures, verdict: verdict.counts_failures().then(|| Box::new(verdict)) }
    }
}

impl<C: Clock> Admission<C> {
    #[inline]
    pub(crate) fn finish<B>(&mut self, response: &mut Response<B>) {
        if let Some(verdict) = self.verdict.as_mut().filter(|_| !has_failed(response)) {
            verdict.succeeded();
        }
        if !self.is_looser_than(response.headers()) {
            add_headers(response.headers_mut(), self.figures.clone());
        }
    }

    /// Whether an inner layer's headers should stand, because they describe a tighter limit.
    fn is_looser_than(&self, headers: &HeaderMap) -> bool {
        let inner = headers.get(name(Header::Remaining));
        inner.and_then(|value| value.to_str().ok()?.parse::<u64>().ok()).is_some_and(|inner| {
            self.figures.clone().any(|(header, own)| header == Header::Remaining && inner <= own)
        })
    }
}

fn has_failed<B>(response: &Response<B>) -> bool {
    match response.extensions().get() {
        Some(&Failed(failed)) => failed,
        None => {
            response.status() >= StatusCode::BAD_REQUEST
                || response.headers().get(GRPC_STATUS).is_some_and(|status| status != "0")
        }
    }
}
