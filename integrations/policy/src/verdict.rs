//! What was decided, and what to tell the caller.

mod headers;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Decision, SystemClock};

pub(crate) use self::headers::ietf_fields;
use self::headers::whole_seconds;
pub use self::headers::{Figures, Header};
use crate::limit::LimitKind;
use crate::store::Payments;
use crate::{LimitName, Meter, PolicyName};

/// What became of a request that a policy applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It is within every limit.
    Admitted,
    /// It is over a limit.
    Rejected,
    /// It is rejected, and its address is blocked as a repeat offender.
    Blocked,
    /// It is over a limit, but admitted because only trials apply to it.
    DryRun,
}

impl Outcome {
    pub(crate) const ALL: [Self; 4] = [Self::Admitted, Self::Rejected, Self::Blocked, Self::DryRun];

    #[inline]
    pub(crate) fn is_rejection(self) -> bool {
        matches!(self, Self::Rejected | Self::Blocked)
    }

    /// The word for it in logs and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Rejected => "rejected",
            Self::Blocked => "blocked",
            Self::DryRun => "dry_run",
        }
    }
}

/// A policy's decision, for handlers to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The policy of the binding limit.
    pub policy: PolicyName,
    /// The binding limit: of those that deny, the one with the longest wait, and otherwise the one
    /// with the fewest permits left. It is a trial only if nothing is enforced.
    pub limit: LimitName,
    /// What became of the request.
    pub outcome: Outcome,
    /// The binding limit's decision.
    pub decision: Decision,
    /// Whether fewer permits are left than the policy's `challenge_below`: time for a CAPTCHA.
    pub needs_challenge: bool,
    /// The trial that would have refused the request, if there is one.
    pub refused_by_trial: Option<LimitName>,
}

/// The answer to a request. Keep it until the response has been sent, or the client has left: the
/// request is in flight for as long as it lives.
#[must_use = "a request is limited only if its verdict is obeyed"]
pub struct Verdict<C = SystemClock> {
    pub(crate) status: Option<Status>,
    /// What to add to the time until reset, if the response has `X-RateLimit-*` headers.
    pub(crate) reset_from: Option<Duration>,
    pub(crate) problem_type: Option<Arc<str>>,
    pub(crate) ietf: Option<Box<[String; 2]>>,
    pub(crate) payments: Payments<C>,
}

/// The verdict on a request that nothing limits.
impl<C> Default for Verdict<C> {
    fn default() -> Self {
        let payments = Payments::none();
        Self { status: None, reset_from: None, problem_type: None, ietf: None, payments }
    }
}

impl<C> Verdict<C> {
    /// What was decided. `None` if the route is exempt or no limit applies.
    #[inline]
    pub fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }

    /// What to answer with instead of serving the request, if it is rejected.
    #[inline]
    pub fn rejection(&self) -> Option<Rejection<'_>> {
        let status = self.status.as_ref().filter(|status| status.outcome.is_rejection())?;
        Some(Rejection { status, problem_type: self.problem_type.as_deref() })
    }

    /// The headers for the response, whether or not it is a rejection.
    #[inline(always)]
    pub fn headers(&self) -> Figures {
        let mut figures = Figures::NONE;
        // A caller that an override has made unlimited has no figures.
        if let (Some(Status { decision, .. }), Some(from)) = (&self.status, self.reset_from)
            && decision.limit() != u64::MAX
        {
            figures.set(Header::Limit, decision.limit());
            figures.set(Header::Remaining, decision.remaining());
            figures.set(Header::Reset, whole_seconds(from.saturating_add(decision.reset_after())));
        }
        if let Some(seconds) = self.rejection().and_then(|it| it.retry_after_seconds()) {
            figures.set(Header::RetryAfter, seconds);
        }
        figures
    }

    /// The names, in lower case, and values of the IETF's fields, if the configuration asks for them.
    #[inline]
    pub fn ietf_headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let values = self.ietf.iter().flat_map(|values| values.iter().map(String::as_str));
        ["ratelimit", "ratelimit-policy"].into_iter().zip(values)
    }

    /// Whether it has nothing more to do with the response than give its [`headers`](Self::headers).
    #[inline]
    pub fn is_final(&self) -> bool {
        self.payments.is_empty() && self.ietf.is_none()
    }

    /// Whether a limit counts this request as a failure until told that it [succeeded](Self::succeeded).
    #[inline]
    pub fn counts_failures(&self) -> bool {
        self.payments.has(LimitKind::Failures)
    }

    /// Whether a limit counts this request as in flight until the verdict is dropped.
    pub fn is_in_flight(&self) -> bool {
        self.payments.has(LimitKind::InFlight)
    }

    /// Takes the request off the limits that count only failures. It does not wait for a store.
    pub fn succeeded(&mut self) {
        self.answered(200);
    }

    /// Tells the limits that count only failures how the request was answered.
    ///
    /// A status from 400 to 499 is a failure, except 429. A server's error is not the caller's.
    pub fn answered(&mut self, status: u16) {
        match is_failure(status) {
            true => self.payments.take(LimitKind::Failures).for_each(drop),
            false => self.payments.refund(&[LimitKind::Failures]),
        }
        self.payments.refund(&[LimitKind::Pending]);
    }

    /// The meter that takes the request's real cost, if a limit with `count = "cost"` admitted it.
    #[inline]
    pub fn take_meter(&mut self) -> Option<Meter>
    where
        C: Send + Sync + 'static,
    {
        self.payments.has(LimitKind::Cost).then(|| {
            let payments = Vec::from_iter(self.payments.take(LimitKind::Cost));
            Meter::new(move |cost| payments.into_iter().for_each(|payment| payment.settle(cost)))
        })
    }
}

pub(crate) fn is_failure(status: u16) -> bool {
    (400..500).contains(&status) && status != 429
}

impl<C> fmt::Debug for Verdict<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict").field("status", &self.status).finish_non_exhaustive()
    }
}

/// The makings of a 429 response, apart from [`Verdict::headers`].
#[derive(Clone, Copy, Debug)]
pub struct Rejection<'a> {
    status: &'a Status,
    problem_type: Option<&'a str>,
}

impl Rejection<'_> {
    /// What was decided.
    pub fn status(&self) -> &Status {
        self.status
    }

    /// The wait, rounded up and at least 1. `None` if no wait helps, as under a zero quota.
    #[inline]
    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.status.decision.retry_after().map(|wait| whole_seconds(wait).max(1))
    }

    /// The media type of [`body`](Self::body).
    pub fn content_type(&self) -> &'static str {
        if self.problem_type.is_some() { "application/problem+json" } else { "application/json" }
    }

    /// The JSON body that the configuration asks for.
    pub fn body(&self) -> String {
        let mut digits = itoa::Buffer::new();
        let seconds = self.retry_after_seconds().map_or("null", |seconds| digits.format(seconds));
        match self.problem_type {
            None => [r#"{"error":"rate-limited","retryAfterSeconds":"#, seconds, "}"].concat(),
            Some(uri) => [
                r#"{"type":"#,
                uri,
                r#","title":"Too Many Requests","status":429,"detail":"Rate limit exceeded.","#,
                r#""errorCode":"RateLimit.Exceeded","retryAfter":"#,
                seconds,
                "}",
            ]
            .concat(),
        }
    }
}
