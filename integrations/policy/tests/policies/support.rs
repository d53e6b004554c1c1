//! An application and its requests.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ratecore::ManualClock;
use ratecore_policy::{Config, Error, Identity, Outcome, Policies, PolicyName, Request, Verdict};

/// 2030-01-01T23:00:00Z, when every test starts.
pub(crate) const START: u64 = 1_893_538_800;
/// More requests than any limit in these tests admits at once.
pub(crate) const PLENTY: usize = 100;

pub(crate) struct App {
    pub(crate) policies: Policies<Arc<ManualClock>>,
    pub(crate) clock: Arc<ManualClock>,
}

impl App {
    pub(crate) fn new(text: &str) -> Self {
        Self::start(&text.parse().unwrap()).unwrap()
    }

    pub(crate) fn start(config: &Config) -> Result<Self, Error> {
        let (clock, now) = (Arc::new(ManualClock::new()), UNIX_EPOCH + Duration::from_secs(START));
        Ok(Self { policies: Policies::with_clock(config, Arc::clone(&clock), now)?, clock })
    }

    pub(crate) fn reload(&self, text: &str) -> Result<(), Error> {
        self.policies.reload(&text.parse()?)
    }

    pub(crate) fn wait(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub(crate) fn check(&self, call: &Call) -> Verdict<Arc<ManualClock>> {
        self.policies.check(call)
    }

    pub(crate) fn outcome(&self, call: &Call) -> Option<Outcome> {
        self.check(call).status().map(|status| status.outcome)
    }

    /// The name of the binding policy, or `none`.
    pub(crate) fn policy(&self, call: &Call) -> String {
        self.check(call).status().map_or("none", |status| status.policy.as_str()).into()
    }

    pub(crate) fn admits(&self, call: &Call) -> bool {
        self.check(call).rejection().is_none()
    }

    /// How many are admitted before the first rejection, up to [`PLENTY`].
    pub(crate) fn drain(&self, call: &Call) -> usize {
        (0..PLENTY).take_while(|_| self.admits(call)).count()
    }

    pub(crate) fn table(&self) -> String {
        self.policies.to_string()
    }
}

/// A file whose fallback, `api`, has these settings.
pub(crate) fn api(settings: &str) -> String {
    format!("fallback = 'api'\n[policy.api]\n{settings}\n")
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub(crate) struct Call {
    method: String,
    path: String,
    peer: IpAddr,
    headers: Vec<(&'static str, &'static str)>,
    identity: Identity,
    route: Option<&'static str>,
    policy: Option<PolicyName>,
}

/// A request for `/path` or `METHOD /path`, from 192.0.2.1.
pub(crate) fn call(line: &str) -> Call {
    let (method, path) = line.split_once(' ').unwrap_or(("GET", line));
    Call {
        method: method.into(),
        path: path.into(),
        peer: [192, 0, 2, 1].into(),
        headers: Vec::new(),
        identity: Identity::default(),
        route: None,
        policy: None,
    }
}

impl Call {
    pub(crate) fn by(self, peer: &str) -> Self {
        Self { peer: peer.parse().unwrap(), ..self }
    }

    pub(crate) fn with(self, attribute: &'static str, value: &str) -> Self {
        Self { identity: self.identity.with(attribute, value), ..self }
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub(crate) fn matched_as(self, route: &'static str) -> Self {
        Self { route: Some(route), ..self }
    }

    pub(crate) fn under(self, policy: PolicyName) -> Self {
        Self { policy: Some(policy), ..self }
    }
}

impl Request for Call {
    fn method(&self) -> &str {
        &self.method
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn peer(&self) -> IpAddr {
        self.peer
    }

    fn header(&self, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let lines = self.headers.iter().filter(move |(other, _)| *other == name);
        lines.map(|(_, value)| value.as_bytes())
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.identity)
    }

    fn route(&self) -> Option<&str> {
        self.route
    }

    fn policy(&self) -> Option<&PolicyName> {
        self.policy.as_ref()
    }
}
