//! Overrides for single callers.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ratecore::parse::IpNet;
use ratecore::{AnyAlgorithm, Clock, Inspection, NoRoom, Override, parse};

use crate::attribute::{Attribute, Value, Values};
use crate::compile::Rules;
use crate::config::{self, Treatment};
use crate::error::unknown;
use crate::key::{Caller, Combination};
use crate::limit::{Limit, LimitState};
use crate::quota::Plan;
use crate::{Error, LimitName};

/// An override, checked against its limit.
pub(crate) struct CallerOverride<C> {
    pub(crate) settings: config::Override,
    pub(crate) limit: LimitName,
    state: Arc<LimitState<C>>,
    combination: Combination,
    values: Vec<(Attribute, KeyValue)>,
    treatment: Override<AnyAlgorithm>,
}

enum KeyValue {
    Ip(std::net::IpAddr),
    Text(String),
}

impl<C> Values for CallerOverride<C> {
    fn get(&self, wanted: &Attribute) -> Option<Value<'_>> {
        Some(match self.values.iter().find(|(attribute, _)| attribute == wanted)? {
            (_, KeyValue::Ip(address)) => Value::Ip(*address),
            (Attribute::Username, KeyValue::Text(text)) => Value::Caseless(text),
            (Attribute::Path(_) | Attribute::Query(_), KeyValue::Text(text)) => {
                Value::PercentEncoded(text)
            }
            (Attribute::Header(name), KeyValue::Text(text)) => {
                Value::of_header(name, text.as_bytes())
            }
            (_, KeyValue::Text(text)) => Value::Exact(text.as_bytes()),
        })
    }
}

impl<C: Clock> CallerOverride<C> {
    pub(crate) fn new(settings: &config::Override, rules: &Rules<C>) -> Result<Self, String> {
        let limit = limit_of(settings, rules)?;
        if range_of(settings).is_some() {
            return Err("an address range can be overridden only in the configuration, and only \
                with no other attribute"
                .into());
        }
        let mut values = Vec::new();
        for (name, text) in &settings.key {
            let attribute: Attribute = name.parse()?;
            let value = match attribute {
                Attribute::Ip => {
                    let address =
                        parse::address(text).map_err(|cause| format!("`ip` is {cause}"))?;
                    KeyValue::Ip(rules.clients.prefix.key(address))
                }
                Attribute::Path(_) | Attribute::Query(_) => {
                    KeyValue::Text(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string())
                }
                _ => KeyValue::Text(text.trim().to_owned()),
            };
            values.push((attribute, value));
        }
        let combination =
            Combination::new(values.iter().map(|(attribute, _)| attribute.clone()).collect());
        check_key(limit, &combination)?;
        let treatment = match (plan_of(settings)?, settings.rate) {
            (Some(plan), _) => Override::Quota(limit.under(plan)?),
            (None, Treatment::Unlimited) => Override::Unlimited,
            (None, _) => Override::Blocked,
        };
        let (name, state) = (limit.name, Arc::clone(&limit.state));
        Ok(Self { settings: settings.clone(), limit: name, state, combination, values, treatment })
    }

    fn caller(&self) -> Caller<'_, Self> {
        Caller { combination: &self.combination, values: self }
    }

    /// Equal for overrides of the same caller under the same limit.
    pub(crate) fn subject(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        ratecore::Key::encode(&(self.limit.as_str(), self.caller()), &mut bytes);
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
            left => self.state.usage.set_override(&self.caller(), self.treatment, left),
        }
    }

    pub(crate) fn remove(&self) -> bool {
        self.state.usage.remove_override(&self.caller())
    }

    pub(crate) fn reset(&self) -> Result<(), Error> {
        self.state.usage.reset(&self.caller())
    }

    pub(crate) fn inspect(&self) -> Result<Inspection, Error> {
        self.state.usage.inspect(&self.caller())
    }

    /// Sets it for every instance. `None` if usage is not shared.
    pub(crate) fn set_shared(&self, unix_time: Duration) -> Option<Result<(), Error>> {
        let left = self.time_left(unix_time);
        self.state.usage.set_shared_override(&self.caller(), self.treatment, left)
    }

    /// Removes it for every instance. `None` if usage is not shared.
    pub(crate) fn remove_shared(&self) -> Option<Result<bool, Error>> {
        self.state.usage.remove_shared_override(&self.caller())
    }
}

/// The address range that an override names in place of one caller.
pub(crate) fn range_of(settings: &config::Override) -> Option<IpNet> {
    let is_ip = |name: &String| name.parse() == Ok(Attribute::Ip);
    settings.key.iter().find(|(name, _)| is_ip(name))?.1.trim().parse().ok()
}

/// Gives a limit its override for `range`.
pub(crate) fn add_range<C>(
    rules: &mut Rules<C>,
    range: IpNet,
    settings: &config::Override,
) -> Result<(), String> {
    let limit = limit_of(settings, rules)?;
    check_key(limit, &Combination::new(vec![Attribute::Ip]))?;
    let (name, quota) = (limit.name, limit.as_plan(settings.rate, plan_of(settings)?)?);
    let mut limits = rules.policies.iter_mut().flat_map(|policy| &mut policy.limits);
    match limits.find(|limit| limit.name == name && limit.quota.is_some()) {
        Some(limit) => (limit.ranges.add(range, settings, quota).then_some(()))
            .ok_or_else(|| "an earlier override is for the same range and limit".into()),
        None => Err("a limit on requests in flight takes no override for a range".into()),
    }
}

fn limit_of<'a, C>(
    settings: &config::Override,
    rules: &'a Rules<C>,
) -> Result<&'a Limit<C>, String> {
    let names = || rules.limits().map(|limit| limit.name.as_str());
    rules.limit(settings.limit.trim()).ok_or_else(|| unknown("limit", &settings.limit, names()))
}

fn check_key<C>(limit: &Limit<C>, combination: &Combination) -> Result<(), String> {
    if limit.key.combinations().any(|known| known == combination) {
        return Ok(());
    }
    let keys = limit.key.combinations().map(Combination::as_str);
    Err(unknown(&format!("key of {} made of", limit.name), combination.as_str(), keys))
}

/// `None` if it is unlimited or blocked.
fn plan_of(settings: &config::Override) -> Result<Option<Plan>, String> {
    match *settings {
        config::Override { rate: Treatment::Rate(rate), burst, anniversary, .. } => {
            Ok(Some(Plan { rate, burst, anniversary }))
        }
        config::Override { burst: None, anniversary: None, .. } => Ok(None),
        _ => Err(format!("`burst` and `anniversary` do not go with {}", settings.rate)),
    }
}
