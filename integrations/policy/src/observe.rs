//! Logs and metrics.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::OnceLock;

use metrics::{Counter, counter, describe_counter};

use crate::routes::Routes;
use crate::{Outcome, PolicyName, Request};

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
    pub(crate) fn count(&self, name: &PolicyName, outcome: Outcome, is_overflow: bool) {
        let (outcomes, overflows) = self.0.get_or_init(|| {
            describe_counter!(REQUESTS, "Requests that a rate limit policy decided");
            describe_counter!(OVERFLOWS, "Decisions that a limit's memory budget had a say in");
            let policy = || name.to_string();
            let outcomes = Outcome::ALL.map(
                |outcome| counter!(REQUESTS, "policy" => policy(), "outcome" => outcome.as_str()),
            );
            (outcomes, counter!(OVERFLOWS, "policy" => policy()))
        });
        outcomes[outcome as usize].increment(1);
        if is_overflow {
            overflows.increment(1);
        }
    }
}

/// What the log says of a request that is over a limit.
pub(crate) struct Offender<'a> {
    /// The method, the path, the tenant, the user and the client.
    pub(crate) texts: [Option<Cow<'a, str>>; 5],
    pub(crate) ip: IpAddr,
}

impl<'a> Offender<'a> {
    pub(crate) fn new(request: &'a impl Request, routes: &'a Routes, ip: IpAddr) -> Self {
        let known = |name| request.identity().and_then(|identity| identity.get(name));
        let (method, path) = (Some(request.method()), Some(routes.loggable(request.path())));
        let texts = [method, path, known("tenant"), known("user"), known("client")];
        Self { texts: texts.map(|text| text.map(shortened).map(Cow::from)), ip }
    }

    pub(crate) fn log(&self, policy: &PolicyName, limit: &str, outcome: Outcome) {
        let [method, path, tenant, user, client] = self.texts.each_ref().map(Option::as_deref);
        tracing::warn!(
            target: "ratecore",
            outcome = outcome.as_str(),
            policy = policy.as_str(),
            limit,
            method,
            path,
            tenant,
            user,
            client,
            ip = %self.ip,
            "rate limit exceeded",
        );
    }
}

fn shortened(text: &str) -> &str {
    text.char_indices().nth(MAX_LOGGED_CHARS).map_or(text, |(end, _)| &text[..end])
}
