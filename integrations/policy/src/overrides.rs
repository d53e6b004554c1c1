//! Exceptions for single callers.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ratecore::{AnyAlgorithm, Clock, NoRoom, Override, parse};

use crate::Error;
use crate::attribute::{Attribute, Value, Values};
use crate::compile::Rules;
use crate::config::{self, Treatment};
use crate::error::unknown;
use crate::key::{Caller, Combination};
use crate::limit::Ledger;
use crate::quota::Plan;

/// An override, checked against its limit.
pub(crate) struct Exception<C> {
    pub(crate) settings: config::Override,
    pub(crate) limit: String,
    ledger: Arc<Ledger<C>>,
    combination: Combination,
    values: Vec<(Attribute, Owned)>,
    treatment: Override<AnyAlgorithm>,
}

enum Owned {
    Ip(std::net::IpAddr),
    Text(String),
}

impl<C> Values for Exception<C> {
    fn get(&self, wanted: &Attribute) -> Option<Value<'_>> {
        Some(match self.values.iter().find(|(attribute, _)| attribute == wanted)? {
            (_, Owned::Ip(address)) => Value::Ip(*address),
            (Attribute::Username, Owned::Text(text)) => Value::Caseless(text),
            (Attribute::Path(_), Owned::Text(text)) => Value::PercentEncoded(text),
            (_, Owned::Text(text)) => Value::Exact(text.as_bytes()),
        })
    }
}

impl<C: Clock> Exception<C> {
    pub(crate) fn new(settings: &config::Override, rules: &Rules<C>) -> Result<Self, String> {
        let names = || rules.limits().map(|limit| &limit.name);
        let limit = rules
            .limit(settings.limit.trim())
            .ok_or_else(|| unknown("limit", &settings.limit, names()))?;
        let mut values = Vec::new();
        for (name, text) in &settings.key {
            let attribute: Attribute = name.parse()?;
            let value = match attribute {
                Attribute::Ip => {
                    let address =
                        parse::address(text).map_err(|cause| format!("{text:?} is {cause}"))?;
                    Owned::Ip(rules.prefix.key(address))
                }
                Attribute::Path(_) => {
                    Owned::Text(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string())
                }
                _ => Owned::Text(text.trim().to_owned()),
            };
            values.push((attribute, value));
        }
        let combination =
            Combination::new(values.iter().map(|(attribute, _)| attribute.clone()).collect());
        if !limit.key.combinations().any(|known| *known == combination) {
            let keys = limit.key.combinations().map(Combination::to_string);
            return Err(unknown(
                &format!("key of {} made of", limit.name),
                &combination.to_string(),
                keys,
            ));
        }
        let treatment = match settings.rate {
            Treatment::Rate(rate) => {
                let config::Override { burst, anniversary, .. } = *settings;
                Override::Quota(limit.under(Plan { rate, burst, anniversary })?)
            }
            _ if settings.burst.is_some() || settings.anniversary.is_some() => {
                return Err(format!("`burst` and `anniversary` do not go with {}", settings.rate));
            }
            Treatment::Unlimited => Override::Unlimited,
            Treatment::Blocked => Override::Blocked,
        };
        let (name, ledger) = (limit.name.clone(), Arc::clone(&limit.ledger));
        Ok(Self { settings: settings.clone(), limit: name, ledger, combination, values, treatment })
    }

    fn caller(&self) -> Caller<'_, Self> {
        Caller { combination: &self.combination, values: self }
    }

    /// Equal for overrides of the same caller under the same limit.
    pub(crate) fn subject(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        ratecore::Key::encode(&(&self.limit, self.caller()), &mut bytes);
        bytes
    }

    /// The time that it has left at `unix_time`, if it ends.
    fn time_left(&self, unix_time: Duration) -> Option<Duration> {
        let until = self.settings.until?.duration_since(UNIX_EPOCH).unwrap_or_default();
        Some(until.saturating_sub(unix_time))
    }

    pub(crate) fn has_ended(&self, unix_time: Duration) -> bool {
        self.time_left(unix_time) == Some(Duration::ZERO)
    }

    pub(crate) fn set(&self, unix_time: Duration) -> Result<(), NoRoom> {
        match self.time_left(unix_time) {
            Some(Duration::ZERO) => {
                self.remove();
                Ok(())
            }
            left => self.ledger.usage.set_override(&self.caller(), self.treatment, left),
        }
    }

    pub(crate) fn remove(&self) -> bool {
        self.ledger.usage.remove_override(&self.caller())
    }

    pub(crate) fn reset(&self) -> Result<(), Error> {
        self.ledger.usage.reset(&self.caller())
    }

    /// Sets it for every instance. `None` if usage is not shared.
    pub(crate) fn set_shared(&self, unix_time: Duration) -> Option<Result<(), Error>> {
        let left = self.time_left(unix_time);
        self.ledger.usage.set_shared_override(&self.caller(), self.treatment, left)
    }

    /// Removes it for every instance. `None` if usage is not shared.
    pub(crate) fn remove_shared(&self) -> Option<Result<bool, Error>> {
        self.ledger.usage.remove_shared_override(&self.caller())
    }
}
