//! What the policy targets share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ratecore::ManualClock;
use ratecore_policy::{Config, Error, Header, Identity, Policies, Request, Status};

/// On a clock that stands still, so that nothing is given back.
pub type Frozen = Policies<Arc<ManualClock>>;

pub fn start(config: &Config) -> Result<Frozen, Error> {
    let now = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    Policies::with_clock(config, Arc::new(ManualClock::new()), now)
}

pub struct Call<'a> {
    method: &'a str,
    pub path: &'a str,
    /// The value of every header.
    header: &'a str,
    identity: Identity,
}

impl<'a> Call<'a> {
    /// From `METHOD PATH USER HEADER`, of which any end may be missing.
    pub fn new(line: &'a str) -> Self {
        let mut words = line.splitn(4, ' ');
        let [method, path, user, header] = [(); 4].map(|()| words.next().unwrap_or(""));
        Self { method, path, header, identity: Identity::default().user(user).username(user) }
    }
}

impl Request for Call<'_> {
    fn method(&self) -> &str {
        self.method
    }

    fn path(&self) -> &str {
        self.path
    }

    fn peer(&self) -> IpAddr {
        [192, 0, 2, 1].into()
    }

    fn header(&self, _: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        std::iter::once(self.header.as_bytes())
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.identity)
    }
}

/// Decides a request, and checks that the headers and the body agree with the decision.
pub fn decide(policies: &Frozen, call: &Call<'_>) -> Option<Status> {
    let verdict = policies.check(call);
    let header = |wanted| verdict.headers().find(|&(name, _)| name == wanted).map(|(_, n)| n);
    assert!(header(Header::Remaining) <= header(Header::Limit));
    let wait = header(Header::RetryAfter);
    match verdict.rejection() {
        None => assert_eq!(wait, None),
        Some(rejection) => {
            assert!(!rejection.status().decision.is_allowed() && wait != Some(0));
            let seconds = wait.map_or("null".into(), |seconds| seconds.to_string());
            assert!(rejection.body().ends_with(&format!(":{seconds}}}")));
        }
    }
    verdict.status().copied()
}
