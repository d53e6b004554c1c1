//! One limit, ready to use.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{AnyAlgorithm, Clock};

use crate::attribute::{Attribute, Facts};
use crate::condition::Test;
use crate::config::{self, Count, Place};
use crate::key::{AnyCaller, Chain};
use crate::quota::{Plan, Quota};
use crate::store::{Backend, Usage, options, same_memory};
use crate::{Error, Request};

/// Room for the default windows of 250,000 callers with the longest keys.
const DEFAULT_MEMORY: usize = 256 << 20;

/// What outlives a reload.
pub(crate) struct Ledger<C> {
    pub(crate) usage: Usage<AnyCaller, AnyAlgorithm, C>,
    memory: usize,
    /// The Unix time at which the limiter started.
    pub(crate) started: Duration,
}

pub(crate) struct Limit<C> {
    /// `policy` or `policy.limit`.
    pub(crate) name: String,
    pub(crate) quota: Quota,
    pub(crate) algorithm: AnyAlgorithm,
    pub(crate) key: Chain,
    pub(crate) when: Option<Test>,
    pub(crate) unless: Option<Test>,
    pub(crate) counts_failures: bool,
    /// The environment variable that the rate came from.
    pub(crate) variable: Option<String>,
    pub(crate) ledger: Arc<Ledger<C>>,
}

/// What a limit is built from, besides its settings.
pub(crate) struct Context<'a, C> {
    pub(crate) name: String,
    pub(crate) variable: Option<&'a String>,
    pub(crate) place: Place<'a>,
    pub(crate) previous: Option<&'a Limit<C>>,
    pub(crate) backend: &'a Backend<'a, C>,
    pub(crate) unix_time: Duration,
}

impl<C: Clock + Clone> Limit<C> {
    pub(crate) fn new(settings: &config::Limit, context: Context<'_, C>) -> Result<Self, Error> {
        let Context { name, variable, place, previous, backend, unix_time } = context;
        let rate = settings.rate;
        let rate =
            rate.ok_or_else(|| place.error(r#"a limit needs a rate, such as rate = "30/min""#))?;
        let quota = Quota::new(rate, settings);
        let started =
            previous.map_or_else(|| backend.start(&name, unix_time), |it| it.ledger.started);
        let algorithm = quota.build(started).map_err(|cause| match variable {
            Some(variable) => place.error(format!("{cause} (the rate is from {variable})")),
            None => place.error(cause),
        })?;
        let test = |condition: &Option<_>, field| {
            condition
                .as_ref()
                .map(Test::new)
                .transpose()
                .map_err(|cause| place.at(field).error(cause))
        };
        let memory = settings.memory.unwrap_or(DEFAULT_MEMORY);
        let ledger = match previous {
            Some(previous) => {
                same_memory(previous.ledger.memory, memory, &place)?;
                Arc::clone(&previous.ledger)
            }
            None => {
                let usage = backend.usage(&name, algorithm, options(memory, &place)?, identity)?;
                Arc::new(Ledger { usage, memory, started })
            }
        };
        Ok(Self {
            name,
            quota,
            algorithm,
            key: Chain::parse(&settings.key).map_err(|cause| place.at("key").error(cause))?,
            when: test(&settings.when, "when")?,
            unless: test(&settings.unless, "unless")?,
            counts_failures: settings.count == Count::Failures,
            variable: variable.cloned(),
            ledger,
        })
    }
}

impl<C> Limit<C> {
    #[inline]
    pub(crate) fn applies(&self, facts: &Facts<'_, impl Request>) -> bool {
        self.when.as_ref().is_none_or(|test| test.holds(facts))
            && !self.unless.as_ref().is_some_and(|test| test.holds(facts))
    }

    /// The route parameters that it reads.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &str> {
        let tested = self
            .when
            .iter()
            .chain(&self.unless)
            .flat_map(|test| &test.attributes)
            .map(|(name, _)| name);
        let in_keys = self.key.combinations().flat_map(|combination| &combination.attributes);
        in_keys.chain(tested).filter_map(|attribute| match attribute {
            Attribute::Path(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub(crate) fn under(&self, plan: Plan) -> Result<AnyAlgorithm, String> {
        self.quota.under(plan).build(self.ledger.started)
    }
}
