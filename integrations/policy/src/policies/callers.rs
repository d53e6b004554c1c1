//! Changes to single callers while the application runs.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ratecore::{Clock, Inspection};

use super::{Changes, Policies};
use crate::error::unknown;
use crate::key::Combination;
use crate::overrides::CallerOverride;
use crate::quota::as_told;
use crate::secrets::scrubbed;
use crate::{Error, LimitName, config};

impl<C: Clock> Policies<C> {
    /// Sets an override now. It replaces any other for that caller, and outlives a reload.
    ///
    /// With a store, this and the other changes to a caller reach every instance, and block until
    /// Redis confirms them.
    ///
    /// ```
    /// use ratecore_policy::{Policies, config::Override};
    ///
    /// let policies = Policies::new(&r#"policy.api = { rate = "60/min", key = "tenant" }"#.parse()?)?;
    /// policies.set_override(&Override {
    ///     limit: "api".into(),
    ///     key: [("tenant".into(), "acme".into())].into(),
    ///     rate: "600/min".parse()?,
    ///     ..Override::default()
    /// })?;
    /// assert!(policies.remove_override("api", &[("tenant", "acme")])?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it does not fit one of the limits, that limit has no room, or the store does not answer.
    pub fn set_override(&self, settings: &config::Override) -> Result<(), Error> {
        let mut changes = self.0.changes.lock();
        changes.edition += 1;
        let (caller_override, now) = (self.caller_override(settings)?, self.0.clock.unix_time());
        if let Some(outcome) = caller_override.set_shared(now) {
            return outcome;
        }
        caller_override.set(now).map_err(|cause| Error::new("override", cause))?;
        // Clearing out at each power of two keeps the cost per override constant.
        if changes.at_run_time.len().is_power_of_two() {
            let Changes { configured, at_run_time, .. } = &mut *changes;
            // One that has ended still records that the file's was replaced.
            at_run_time.retain(|subject, caller_override| {
                !caller_override.has_ended(now) || configured.contains_key(subject)
            });
        }
        changes.at_run_time.insert(caller_override.subject(), caller_override);
        Ok(())
    }

    /// Ends a caller's override that was set at run time, and says if it had one. A configured one
    /// then applies again.
    ///
    /// # Errors
    ///
    /// If `key` is not one of the limit's keys, or the store does not answer.
    pub fn remove_override(&self, limit: &str, key: &[(&str, &str)]) -> Result<bool, Error> {
        let mut changes = self.0.changes.lock();
        changes.edition += 1;
        let caller_override = self.caller(limit, key)?;
        if let Some(outcome) = caller_override.remove_shared() {
            return outcome;
        }
        let now = self.0.clock.unix_time();
        let removed = changes.at_run_time.remove(&caller_override.subject());
        match changes.configured.get(&caller_override.subject()) {
            Some(configured) => {
                configured.set(now).map_err(|cause| Error::new("override", cause))?;
            }
            None => drop(caller_override.remove()),
        }
        Ok(removed.is_some_and(|removed| !removed.has_ended(now)))
    }

    /// Forgets a caller's usage of one limit, as when an account is unlocked.
    ///
    /// # Errors
    ///
    /// If `key` is not one of the limit's keys, or the store does not answer.
    pub fn reset(&self, limit: &str, key: &[(&str, &str)]) -> Result<(), Error> {
        self.caller(limit, key)?.reset()
    }

    /// A caller's standing on one limit, and its override.
    ///
    /// # Errors
    ///
    /// If `key` is not one of the limit's keys, or the store does not answer.
    pub fn inspect(&self, limit: &str, key: &[(&str, &str)]) -> Result<Inspection, Error> {
        let mut inspection = self.caller(limit, key)?.inspect()?;
        inspection.standing = as_told(inspection.standing);
        Ok(inspection)
    }

    /// The limits that count rates by exactly these attributes, as one of their keys.
    ///
    /// # Errors
    ///
    /// If there is no such attribute, or no limit counts by them.
    pub fn limits_by(&self, attributes: &[&str]) -> Result<Vec<LimitName>, Error> {
        let fail = |cause| Error::new("key", cause);
        let parsed = attributes.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        let (wanted, rules) = (Combination::new(parsed.map_err(fail)?), self.rules());
        let rates = || rules.limits().filter(|limit| limit.quota.is_some());
        let matching = rates().filter(|limit| limit.key.combinations().any(|it| *it == wanted));
        let names = Vec::from_iter(matching.map(|limit| limit.name));
        if names.is_empty() {
            let keys = rates().flat_map(|limit| limit.key.combinations().map(Combination::as_str));
            return Err(fail(unknown("key", wanted.as_str(), BTreeSet::from_iter(keys))));
        }
        Ok(names)
    }

    /// The time for which a repeat offender is still blocked, if it is.
    ///
    /// # Errors
    ///
    /// If the store does not answer.
    pub fn blocked_for(&self, address: IpAddr) -> Result<Option<Duration>, Error> {
        let rules = self.rules();
        let Some(blocks) = &rules.blocks else { return Ok(None) };
        let term = blocks.terms().inspect(&rules.clients.prefix.key(address))?.standing;
        Ok((term.remaining() == 0).then(|| term.reset_after()))
    }

    /// Lifts a repeat offender's block.
    ///
    /// # Errors
    ///
    /// If the store does not answer.
    pub fn unblock(&self, address: IpAddr) -> Result<(), Error> {
        let rules = self.rules();
        rules.blocks.iter().try_for_each(|blocks| blocks.lift(rules.clients.prefix.key(address)))
    }

    fn caller_override(&self, settings: &config::Override) -> Result<CallerOverride<C>, Error> {
        CallerOverride::new(settings, &self.rules())
            .map_err(|cause| Error::new(scrubbed(&settings.limit), cause))
    }

    fn caller(&self, limit: &str, key: &[(&str, &str)]) -> Result<CallerOverride<C>, Error> {
        let key = key.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.caller_override(&config::Override {
            limit: limit.into(),
            key,
            ..config::Override::default()
        })
    }
}
