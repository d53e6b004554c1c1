//! A store's settings, once they are checked.

use std::time::Duration;

use crate::endpoint::Deployment;
use crate::timeline::StoreTime;

/// How often a lasting failure is logged.
pub(crate) const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// What the store's thread needs to reach the servers.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) servers: Vec<Deployment>,
    pub(crate) prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) cache_budget: usize,
    pub(crate) timeline: StoreTime,
}
