//! What a state file holds besides its limiters' usage.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StateIndex {
    /// By each limiter's name, which bytes of the file are its own.
    pub(super) usage: BTreeMap<String, Range<u64>>,
    /// By each limit's name, the Unix time from which it lays its windows.
    pub(crate) starts: BTreeMap<String, Duration>,
    pub(crate) overrides: Vec<SavedOverride>,
}

/// An override that is in force in one of the limiters.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedOverride {
    /// One from the configuration ends if the next configuration lacks it.
    pub(crate) is_configured: bool,
    limit: String,
    key: BTreeMap<String, String>,
    rate: String,
    burst: Option<u64>,
    anniversary: Option<u8>,
    until: Option<SystemTime>,
}

impl SavedOverride {
    pub(crate) fn new(settings: &config::Override, is_configured: bool) -> Self {
        let config::Override { limit, key, rate, burst, anniversary, until } = settings.clone();
        Self { is_configured, limit, key, rate: rate.to_string(), burst, anniversary, until }
    }

    pub(crate) fn into_settings(self) -> Option<config::Override> {
        let Self { limit, key, rate, burst, anniversary, until, .. } = self;
        Some(config::Override { limit, key, rate: rate.parse().ok()?, burst, anniversary, until })
    }
}
