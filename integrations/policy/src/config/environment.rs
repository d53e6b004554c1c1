//! Rates and the store's URL, from environment variables.

use std::collections::{BTreeMap, BTreeSet};

use super::values::one_rate;
use super::{Config, full_name};
use crate::Error;
use crate::error::unknown;

const PREFIX: &str = "RATECORE_RATE_";
const STORE_URL: &str = "RATECORE_STORE_URL";

impl Config {
    /// Replaces rates with those in `variables`, as [`load`](Self::load) does with the process's.
    ///
    /// A limit takes the variable that its `env` names, or else `RATECORE_RATE_<POLICY>_<LIMIT>`.
    /// `RATECORE_STORE_URL` sets the store's URL. An empty variable counts as unset.
    ///
    /// # Errors
    ///
    /// If a value is not a rate, or a variable has that prefix and does not name exactly one limit.
    pub fn with_environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, Error> {
        let variables: BTreeMap<String, String> = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .filter(|(_, value): &(_, String)| !value.trim().is_empty())
            .collect();
        let fail = |variable: &str, cause| {
            Error::new(format!("environment variable {}", variable.escape_debug()), cause)
        };
        if let Some(url) = variables.get(STORE_URL) {
            self.store.get_or_insert_default().url = vec![unquoted(url).into()];
        }
        let mut known = BTreeSet::new();
        for (policy_name, policy) in &mut self.policies {
            let own = policy.limit.rate.is_some().then_some((None, &mut policy.limit));
            let named = policy.limits.iter_mut().map(|(name, limit)| (Some(name.as_str()), limit));
            for (name, limit) in own.into_iter().chain(named) {
                let name = full_name(policy_name, name);
                let automatic =
                    PREFIX.to_owned() + &name.to_ascii_uppercase().replace(['-', '.'], "_");
                if !known.insert(automatic.clone()) && variables.contains_key(&automatic) {
                    return Err(fail(
                        &automatic,
                        format!("it could mean {name} or another limit; give each an `env`"),
                    ));
                }
                let mut candidates = limit.env.iter().chain([&automatic]);
                if let Some((variable, value)) =
                    candidates.find_map(|name| variables.get_key_value(name))
                {
                    let rate = one_rate(unquoted(value));
                    limit.rate = Some(rate.map_err(|cause| fail(variable, cause))?);
                    self.source.variables.insert(name, variable.clone());
                }
            }
        }
        let limits = self.policies.values().flat_map(|policy| policy.all_limits());
        known.extend(limits.filter_map(|(_, limit)| limit.env.clone()));
        match variables.keys().find(|name| name.starts_with(PREFIX) && !known.contains(*name)) {
            Some(stray) => Err(fail(stray, unknown("limit for", stray, &known))),
            None => Ok(self),
        }
    }
}

/// Some launchers pass on the quotes of an env file.
fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\''])
}
