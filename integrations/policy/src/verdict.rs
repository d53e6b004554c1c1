//! What was decided, and what to tell the caller.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Clock, Decision, SystemClock};

use crate::PolicyName;
use crate::compile::MAX_FAILURE_LIMITS;
use crate::limit::Limit;
use crate::store::Payment;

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
    /// It is over a limit, but admitted because the policy is on a dry run.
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
    /// What became of the request.
    pub outcome: Outcome,
    /// The binding limit's decision.
    pub decision: Decision,
    /// Whether fewer permits are left than the policy's `challenge_below`: time for a CAPTCHA.
    pub needs_challenge: bool,
}

/// A response header whose value is a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Header {
    /// The binding limit.
    Limit,
    /// What is left of it.
    Remaining,
    /// When all of it is back.
    Reset,
    /// The seconds to wait.
    RetryAfter,
}

impl Header {
    const ALL: [Self; 4] = [Self::Limit, Self::Remaining, Self::Reset, Self::RetryAfter];

    /// The name, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Limit => "x-ratelimit-limit",
            Self::Remaining => "x-ratelimit-remaining",
            Self::Reset => "x-ratelimit-reset",
            Self::RetryAfter => "retry-after",
        }
    }
}

/// A response's rate limit headers with their values, from [`Verdict::headers`].
#[derive(Clone, Debug)]
pub struct Figures {
    values: [u64; Header::ALL.len()],
    /// A bit for each header that is still to come.
    present: u8,
}

impl Figures {
    #[inline]
    fn set(&mut self, header: Header, value: u64) {
        self.values[header as usize] = value;
        self.present |= 1 << header as u8;
    }
}

impl Iterator for Figures {
    type Item = (Header, u64);

    #[inline]
    fn next(&mut self) -> Option<(Header, u64)> {
        let header = *Header::ALL.get(self.present.trailing_zeros() as usize)?;
        self.present &= self.present - 1;
        Some((header, self.values[header as usize]))
    }
}

/// The answer to a request.
#[must_use = "a request is limited only if its verdict is obeyed"]
pub struct Verdict<C = SystemClock> {
    pub(crate) status: Option<Status>,
    /// What to add to the time until reset, if the response has `X-RateLimit-*` headers.
    pub(crate) reset_from: Option<Duration>,
    pub(crate) problem_type: Option<Arc<str>>,
    pub(crate) attempt: Attempt<C>,
}

impl<C> Verdict<C> {
    pub(crate) fn unlimited() -> Self {
        Self { status: None, reset_from: None, problem_type: None, attempt: Attempt::none() }
    }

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
    #[inline]
    pub fn headers(&self) -> Figures {
        let mut figures = Figures { values: [0; 4], present: 0 };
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

    /// Whether a limit counts this request as a failure until told that it [succeeded](Self::succeeded).
    #[inline]
    pub fn counts_failures(&self) -> bool {
        self.attempt.0[0].is_some()
    }
}

impl<C: Clock> Verdict<C> {
    /// Takes the request off the limits that count only failures. It does not wait for a store.
    pub fn succeeded(&mut self) {
        self.attempt.0.iter_mut().filter_map(Option::take).for_each(Payment::refund);
    }
}

impl<C> fmt::Debug for Verdict<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict").field("status", &self.status).finish_non_exhaustive()
    }
}

/// The receipts from limits that count only failures.
pub(crate) struct Attempt<C>([Option<Payment<C>>; MAX_FAILURE_LIMITS]);

impl<C> Attempt<C> {
    /// Not a constant, all of whose unused bytes would be copied.
    #[inline(always)]
    pub(crate) fn none() -> Self {
        Self([None, None])
    }

    /// Keeps what was paid to `limit`, if that counts only failures.
    ///
    /// Only a path with two readings can bring more receipts than fit. Those stay charged.
    #[inline]
    pub(crate) fn keep(&mut self, limit: &Limit<C>, payment: impl FnOnce() -> Option<Payment<C>>) {
        if limit.counts_failures
            && let Some(place) = self.0.iter_mut().find(|place| place.is_none())
        {
            *place = payment();
        }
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

#[inline]
fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add(u64::from(duration.subsec_nanos() != 0))
}
