//! Rejections, and what is done to a response on its way out.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use ratecore_policy::{Figures, Header, Rejection, Verdict};

use crate::body::InFlightGuard;
use crate::number;

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const RESOURCE_EXHAUSTED: &str = "8";
const INTERNAL: &str = "13";

/// Put this in a response's extensions to say whether the request failed, for limits that count
/// only failures. Without it, a status from 400 to 499 other than 429 is a failure, and so is a
/// gRPC error that is the caller's doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed(pub bool);

pub(crate) enum Protocol {
    Http,
    /// With the request's content type, which tells gRPC from gRPC-Web and names the encoding.
    Grpc(HeaderValue),
}

impl Protocol {
    pub(crate) fn of<B>(request: &Request<B>) -> Self {
        match request.headers().get(CONTENT_TYPE) {
            Some(kind) if is_grpc(kind.as_bytes()) => Self::Grpc(kind.clone()),
            _ => Self::Http,
        }
    }
}

fn is_grpc(content_type: &[u8]) -> bool {
    let end = content_type.iter().position(|byte| b"+;".contains(byte));
    let base = content_type[..end.unwrap_or(content_type.len())].trim_ascii();
    let known = ["application/grpc", "application/grpc-web", "application/grpc-web-text"];
    known.iter().any(|known| base.eq_ignore_ascii_case(known.as_bytes()))
}

pub(crate) fn rejection(protocol: Protocol, rejection: Rejection<'_>) -> Response<Bytes> {
    match protocol {
        Protocol::Http => {
            http(StatusCode::TOO_MANY_REQUESTS, rejection.content_type(), rejection.body().into())
        }
        Protocol::Grpc(content_type) => {
            let mut response = grpc(content_type, RESOURCE_EXHAUSTED, "rate limit exceeded");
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
        Protocol::Grpc(content_type) => grpc(content_type, INTERNAL, message),
    }
}

fn http(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A call that fails before any message has its status in the headers, and no body.
fn grpc(content_type: HeaderValue, status: &'static str, message: &'static str) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    response.headers_mut().insert(CONTENT_TYPE, content_type);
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

/// They are lists, so each layer adds its own limit.
pub(crate) fn add_ietf_headers<C>(headers: &mut HeaderMap, verdict: &Verdict<C>) {
    for (name, value) in verdict.ietf_headers() {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.append(name, value);
        }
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
pub(crate) struct Admitted<C> {
    figures: Figures,
    /// Only if it has more to do than give those.
    verdict: Option<Box<Verdict<C>>>,
}

impl<C: Send + Sync + 'static> Admitted<C> {
    /// Also leaves in the request's `extensions` what its handler may want.
    #[inline(always)]
    pub(crate) fn new(verdict: &mut Verdict<C>, extensions: &mut Extensions) -> Self {
        if let Some(&status) = verdict.status() {
            extensions.insert(status);
        }
        let figures = verdict.headers();
        Self { figures, verdict: (!verdict.is_final()).then(|| Self::keep(verdict, extensions)) }
    }

    #[inline(never)]
    fn keep(verdict: &mut Verdict<C>, extensions: &mut Extensions) -> Box<Verdict<C>> {
        if let Some(meter) = verdict.take_meter() {
            extensions.insert(meter);
        }
        Box::new(std::mem::take(verdict))
    }

    #[inline]
    pub(crate) fn finish<B>(&mut self, response: &mut Response<B>) -> Option<InFlightGuard> {
        if !self.is_looser_than(response.headers()) {
            add_headers(response.headers_mut(), self.figures.clone());
        }
        let mut verdict = self.verdict.take()?;
        verdict.answered(status_of(response).as_u16());
        add_ietf_headers(response.headers_mut(), &verdict);
        if verdict.is_in_flight() { Some(verdict) } else { None }
    }

    /// The service has failed to answer at all, which is not the caller's doing.
    pub(crate) fn break_off(&mut self) {
        if let Some(mut verdict) = self.verdict.take() {
            verdict.answered(StatusCode::INTERNAL_SERVER_ERROR.as_u16());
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

/// The status that says whether the request failed.
fn status_of<B>(response: &Response<B>) -> StatusCode {
    /// Success, and the codes that gRPC maps to 429 or to a server's error.
    const NOT_THE_CALLERS: [&str; 8] = ["0", "2", "4", "8", "12", "13", "14", "15"];
    let by_grpc =
        response.headers().get(GRPC_STATUS).map(|code| NOT_THE_CALLERS.iter().all(|it| code != it));
    match response.extensions().get().map(|&Failed(failed)| failed).or(by_grpc) {
        Some(true) => StatusCode::BAD_REQUEST,
        Some(false) => StatusCode::OK,
        None => response.status(),
    }
}
