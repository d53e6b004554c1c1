//! A limit's overrides for address ranges. Each address in one has that quota to itself.

use std::time::{Duration, UNIX_EPOCH};

use hashbrown::HashMap;
use ratecore::AnyAlgorithm;
use ratecore::parse::IpNet;

use crate::attribute::Facts;
use crate::config;

#[derive(Default)]
pub(crate) struct Ranges {
    /// Their prefixes' lengths, from long to short.
    lengths: Vec<u8>,
    overrides: HashMap<IpNet, (config::Override, AnyAlgorithm)>,
}

impl Ranges {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Returns whether the range had no override yet.
    pub(crate) fn add(
        &mut self,
        range: IpNet,
        settings: &config::Override,
        quota: AnyAlgorithm,
    ) -> bool {
        if let Err(at) = self.lengths.binary_search_by(|length| range.prefix_len().cmp(length)) {
            self.lengths.insert(at, range.prefix_len());
        }
        self.overrides.insert(range.trunc(), (settings.clone(), quota)).is_none()
    }

    /// The quota of the narrowest range that has the client, and has not ended.
    pub(crate) fn find<R>(
        &self,
        facts: &Facts<'_, R>,
        unix_time: impl Fn() -> Duration,
    ) -> Option<AnyAlgorithm> {
        // The key is the IPv4 client of an address that stands for one.
        let address = if facts.ip.is_ipv4() { facts.ip } else { facts.address };
        let ranges = self.lengths.iter().filter_map(|&length| IpNet::new(address, length).ok());
        let mut found = ranges.filter_map(|range| self.overrides.get(&range.trunc()));
        let is_in_force =
            |it: &config::Override| it.until.is_none_or(|until| UNIX_EPOCH + unix_time() < until);
        found.find(|(settings, _)| is_in_force(settings)).map(|&(_, quota)| quota)
    }

    /// In the order of their addresses.
    pub(crate) fn settings(&self) -> Vec<&config::Override> {
        let mut all = Vec::from_iter(&self.overrides);
        all.sort_by_key(|(range, _)| **range);
        all.into_iter().map(|(_, (settings, _))| settings).collect()
    }
}
