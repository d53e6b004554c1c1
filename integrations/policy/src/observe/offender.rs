//! What is told of a request that is over a limit.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::net::IpAddr;

use arrayvec::ArrayString;

use crate::attribute::Facts;
use crate::check::Claim;
use crate::compile::Rules;
use crate::{LimitName, Outcome, PolicyName, Request};

/// Callers choose these texts, so a log line takes only so much of each.
const MAX_LOGGED_CHARS: usize = 256;

/// A caller's key as text, without its secrets, and cut short if it is long.
pub(crate) type CallerName = ArrayString<160>;

pub(crate) trait Offender {
    /// Under the binding limit.
    fn caller(&self) -> CallerName;

    /// `unlogged` is how many refusals have had no line since the last.
    fn log(&self, policy: PolicyName, limit: LimitName, outcome: Outcome, unlogged: Option<u64>);
}

/// A request that is at hand, so that nothing is worked out until it is needed.
pub(crate) struct Present<'a, C, R> {
    pub(crate) rules: &'a Rules<C>,
    pub(crate) facts: &'a Facts<'a, R>,
    pub(crate) claim: &'a Claim<'a, C>,
}

impl<'a, C, R: Request> Present<'a, C, R> {
    #[inline(never)]
    pub(crate) fn may_earn_strikes(&self) -> bool {
        let Self { rules, facts, claim } = *self;
        !rules.clients.is_unlisted_proxy(facts.request, facts.address)
            && !claim.limit.key.caller(&facts.by(claim.route)).combination.is_shared()
    }

    pub(crate) fn log_fields(&self) -> LogFields<'a> {
        let Facts { request, identity, address, .. } = *self.facts;
        let known = |name| identity.and_then(|identity| identity.get(name));
        let (method, path) = (Some(request.method()), Some(self.rules.loggable(request.path())));
        let texts = [method, path, known("tenant"), known("user"), known("client")];
        LogFields { texts: texts.map(|text| text.map(shortened).map(Cow::from)), ip: address }
    }
}

impl<C, R: Request> Offender for Present<'_, C, R> {
    fn caller(&self) -> CallerName {
        struct Cut(CallerName);

        impl Write for Cut {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0.try_push_str(text).map_err(|_| fmt::Error)
            }
        }

        let (mut name, facts) = (Cut(CallerName::new()), self.facts.by(self.claim.route));
        let _ = write!(name, "{}", self.claim.limit.key.caller(&facts));
        name.0
    }

    fn log(&self, policy: PolicyName, limit: LimitName, outcome: Outcome, unlogged: Option<u64>) {
        self.log_fields().log(policy, limit, outcome, unlogged);
    }
}

/// A request that is no longer at hand when a store answers.
#[cfg(feature = "redis")]
pub(crate) struct Absent<'a>(pub(crate) &'a CallerName, pub(crate) &'a LogFields<'static>);

#[cfg(feature = "redis")]
impl Offender for Absent<'_> {
    fn caller(&self) -> CallerName {
        *self.0
    }

    fn log(&self, policy: PolicyName, limit: LimitName, outcome: Outcome, unlogged: Option<u64>) {
        self.1.log(policy, limit, outcome, unlogged);
    }
}

pub(crate) struct LogFields<'a> {
    /// The method, the path, the tenant, the user and the client.
    texts: [Option<Cow<'a, str>>; 5],
    ip: IpAddr,
}

impl LogFields<'_> {
    #[cfg(feature = "redis")]
    pub(crate) fn into_owned(self) -> LogFields<'static> {
        let texts = self.texts.map(|text| text.map(|text| Cow::Owned(text.into_owned())));
        LogFields { texts, ip: self.ip }
    }

    fn log(&self, policy: PolicyName, limit: LimitName, outcome: Outcome, unlogged: Option<u64>) {
        let [method, path, tenant, user, client] = self.texts.each_ref().map(Option::as_deref);
        tracing::warn!(
            target: "ratecore",
            outcome = outcome.as_str(),
            policy = policy.as_str(),
            limit = limit.as_str(),
            method,
            path,
            tenant,
            user,
            client,
            ip = %self.ip,
            unlogged,
            "rate limit exceeded",
        );
    }
}

fn shortened(text: &str) -> &str {
    text.char_indices().nth(MAX_LOGGED_CHARS).map_or(text, |(end, _)| &text[..end])
}
