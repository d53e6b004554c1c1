//! Logs and metrics.

use std::net::IpAddr;
use std::sync::OnceLock;

use metrics::{Counter, counter, describe_counter};

use crate::{Outcome, Request, Status};

const REQUESTS: &str = "ratecore_requests_total";
const OVERFLOWS: &str = "ratecore_overflow_decisions_total";
/// Callers choose these texts, so a log line takes only so much of each.
const MAX_LOGGED_CHARS: usize = 256;

/// One policy's counters. They are registered at its first request, since an application may load
/// its policies before it installs a recorder.
#[derive(Default)]
pub(crate) struct Counters(OnceLock<([Counter; Outcome::ALL.len()], Counter)>);

impl Counters {
    #[inline]
    pub(crate) fn count(&self, status: &Status) {
        let (outcomes, overflows) = self.0.get_or_init(|| {
            describe_counter!(REQUESTS, "Requests that a rate limit policy decided");
            describe_counter!(OVERFLOWS, "Decisions that a limit's memory budget had a say in");
            let policy = || status.policy.as_str().to_owned();
            let outcomes = Outcome::ALL.map(
                |outcome| counter!(REQUESTS, "policy" => policy(), "outcome" => outcome.label()),
            );
            (outcomes, counter!(OVERFLOWS, "policy" => policy()))
        });
        outcomes[status.outcome as usize].increment(1);
        if status.decision.is_overflow() {
            overflows.increment(1);
        }
    }
}

/// `path` is called only if the line is wanted.
#[inline]
pub(crate) fn log<'a>(
    status: &Status,
    limit: &str,
    request: &impl Request,
    path: impl FnOnce() -> &'a str,
    ip: IpAddr,
) {
    let known = |name| request.identity().and_then(|identity| identity.get(name)).map(shortened);
    tracing::warn!(
        target: "ratecore",
        outcome = status.outcome.label(),
        policy = status.policy.as_str(),
        limit,
        method = shortened(request.method()),
        path = shortened(path()),
        tenant = known("tenant"),
        user = known("user"),
        client = known("client"),
        %ip,
        "rate limit exceeded",
    );
}

fn shortened(text: &str) -> &str {
    text.char_indices().nth(MAX_LOGGED_CHARS).map_or(text, |(end, _)| &text[..end])
}
