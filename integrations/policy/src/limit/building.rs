//! From a limit's settings to the one, two or three limits that enforce them.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Algorithm, AnyAlgorithm, Clock, InFlight};

use super::{Limit, LimitKind, LimitState};
use crate::condition::Predicate;
use crate::config::{self, Count, SettingPath};
use crate::key::KeyChain;
use crate::quota::{self, Quota};
use crate::ranges::Ranges;
use crate::store::{Backend, lenient, options};
use crate::{Error, LimitName};

/// Room for the default windows of 250,000 callers with the longest keys.
const DEFAULT_MEMORY: usize = 256 << 20;

/// What limits are built from, besides their settings.
pub(crate) struct Context<'a, C> {
    pub(crate) name: String,
    pub(crate) is_trial: bool,
    pub(crate) variable: Option<&'a String>,
    pub(crate) place: SettingPath<'a>,
    /// The limits that the policy had before a reload.
    pub(crate) previous: &'a [Limit<C>],
    pub(crate) backend: &'a Backend<'a, C>,
}

impl<C: Clock + Clone> Context<'_, C> {
    pub(crate) fn limits(&self, settings: &config::Limit) -> Result<Vec<Limit<C>>, Error> {
        let mut limits = Vec::new();
        if let Some(rate) = settings.rate {
            limits.push(self.of_rate(settings, Quota::new(rate, settings))?);
            if settings.count == Count::Failures {
                limits.push(self.limit(settings, LimitKind::Pending, |_| quota::boundless())?);
            }
        } else if settings.in_flight.is_none() || *settings != without_rate(settings) {
            return Err(self.place.error(r#"a limit needs a rate, such as rate = "30/min""#));
        }
        if let Some(most) = settings.in_flight {
            let algorithm = |_| InFlight::new(most).map(Into::into).map_err(|it| it.to_string());
            limits.push(self.limit(settings, LimitKind::InFlight, algorithm)?);
        }
        Ok(limits)
    }

    fn of_rate(&self, settings: &config::Limit, quota: Quota) -> Result<Limit<C>, Error> {
        let kind = match settings.count {
            Count::Requests => LimitKind::Requests,
            Count::Failures => LimitKind::Failures,
            Count::Cost => LimitKind::Cost,
        };
        let algorithm = |started| {
            quota.build(started).map_err(|cause| match self.variable {
                Some(variable) => format!("{cause} (the rate is from {variable})"),
                None => cause,
            })
        };
        let mut limit = Limit {
            quota: Some(quota),
            cost: settings.cost.unwrap_or(1),
            variable: self.variable.cloned(),
            ..self.limit(settings, kind, algorithm)?
        };
        let most = limit.algorithm.limit();
        if limit.cost == 0 || most != 0 && limit.cost > most {
            let cause = format!("a cost is from 1 to {}, the most that a caller has", most.max(1));
            return Err(self.place.at("cost").error(cause));
        }
        for (name, &treatment) in &settings.plans {
            let algorithm = limit.as_plan(treatment, None);
            let algorithm =
                algorithm.map_err(|cause| self.place.at("plans").at(name).error(cause))?;
            limit.plans.push((name.trim().into(), treatment, algorithm));
        }
        Ok(limit)
    }

    /// `algorithm` is given the Unix time of the limiter's start.
    fn limit(
        &self,
        settings: &config::Limit,
        kind: LimitKind,
        algorithm: impl FnOnce(Duration) -> Result<AnyAlgorithm, String>,
    ) -> Result<Limit<C>, Error> {
        let Self { name, place, backend, .. } = self;
        let usage_name = match kind {
            LimitKind::Pending => format!("{name}/pending"),
            LimitKind::InFlight => format!("{name}/in-flight"),
            _ => name.clone(),
        };
        let mut states = self.previous.iter().map(|limit| &limit.state);
        let previous = states.find(|state| state.usage.name == usage_name);
        let started = previous.map_or_else(|| backend.start(&usage_name), |it| it.started);
        let algorithm = algorithm(started).map_err(|cause| place.error(cause))?;
        let memory = settings.memory.unwrap_or(DEFAULT_MEMORY);
        let options = options(memory, place)?;
        let state = match previous {
            Some(previous) => Arc::clone(previous),
            None => {
                let on_outage = if kind == LimitKind::Pending { lenient } else { identity };
                let usage = backend.usage(&usage_name, algorithm, options, on_outage)?;
                let (has_overflowed, has_had_a_bad_plan) = Default::default();
                Arc::new(LimitState { usage, started, has_overflowed, has_had_a_bad_plan })
            }
        };
        let test = |condition: &Option<_>, field| {
            let test = condition.as_ref().map(Predicate::new).transpose();
            test.map_err(|cause| place.at(field).error(cause))
        };
        Ok(Limit {
            name: LimitName::new(if kind == LimitKind::Pending { name } else { &usage_name }),
            kind,
            is_trial: self.is_trial,
            quota: None,
            algorithm,
            cost: 1,
            key: KeyChain::parse(&settings.key).map_err(|cause| place.at("key").error(cause))?,
            when: test(&settings.when, "when")?,
            unless: test(&settings.unless, "unless")?,
            plans: Vec::new(),
            ranges: Ranges::default(),
            variable: None,
            memory,
            state,
        })
    }
}

/// The settings that mean something for requests in flight alone.
fn without_rate(settings: &config::Limit) -> config::Limit {
    let config::Limit { key, when, unless, in_flight, memory, dry_run, .. } = settings.clone();
    config::Limit { key, when, unless, in_flight, memory, dry_run, ..config::Limit::default() }
}
