//! ratecore's policies, with no framework around them.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Result;
use ratecore_tower::policy::{Outcome, Request};
use ratecore_tower::{Identity, Policies};

use super::Subject;
use crate::quota::Quota;

/// The name of the only policy.
pub(super) const NAME: &str = "api";

/// What a policy says of its algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Gcra,
    /// It names none, and allows the quota's burst in each period.
    Default,
}

/// A policy file that gives each value of `key` the `quota`. It ends within the policy's table.
pub(super) fn keyed_by(key: &str, quota: Quota, algorithm: Algorithm) -> String {
    let Quota { count, period, burst, .. } = quota;
    let seconds = period.as_secs();
    let limit = match algorithm {
        Algorithm::Gcra => {
            format!("rate = '{count}/{seconds}s'\nalgorithm = 'gcra'\nburst = {burst}")
        }
        Algorithm::Default => format!("rate = '{burst}/{seconds}s'"),
    };
    format!("[policy.{NAME}]\nkey = '{key}'\n{limit}\n")
}

/// A request that no framework has routed.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) peer: IpAddr,
    pub(crate) method: &'static str,
    pub(crate) path: String,
}

impl Request for Call {
    fn method(&self) -> &str {
        self.method
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn peer(&self) -> IpAddr {
        self.peer
    }
}

/// One policy on all of `routes`. There is no fallback, so a call that misses them is not admitted.
pub(crate) fn routed(quota: Quota, routes: &[String]) -> Result<Box<dyn Subject<Call>>> {
    let file = format!("{}routes = {routes:?}", keyed_by("ip", quota, Algorithm::Gcra));
    Ok(Box::new(Policies::new(&file.parse()?)?))
}

/// A request that differs from others only in who makes it.
#[derive(Clone)]
pub(crate) struct SignedIn(pub(crate) Identity);

impl Request for SignedIn {
    fn method(&self) -> &str {
        "GET"
    }

    fn path(&self) -> &str {
        "/"
    }

    fn peer(&self) -> IpAddr {
        Ipv4Addr::LOCALHOST.into()
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.0)
    }
}

/// One policy for all requests, which gives each user `quota`.
pub(crate) fn per_user(quota: Quota) -> Result<Box<dyn Subject<SignedIn>>> {
    let file = format!("fallback = '{NAME}'\n{}", keyed_by("user", quota, Algorithm::Gcra));
    Ok(Box::new(Policies::new(&file.parse()?)?))
}

impl<R: Request> Subject<R> for Policies {
    fn admits(&self, call: &R) -> bool {
        self.check(call).status().is_some_and(|status| status.outcome == Outcome::Admitted)
    }

    fn admits_n(&self, call: &R, cost: u32) -> bool {
        (0..cost).all(|_| self.admits(call))
    }

    fn stored_keys(&self) -> Option<usize> {
        Some(self.stats().values().map(|stats| stats.keys).sum())
    }
}
