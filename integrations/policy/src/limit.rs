//! One limit, ready to use.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    AnyAlgorithm, Clock, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket,
};

use crate::attribute::{Attribute, Facts};
use crate::condition::Test;
use crate::config::{self, AlgorithmName, Alignment, Count, Place};
use crate::key::{AnyCaller, Chain};
use crate::store::{Backend, Usage, options, same_memory};
use crate::{Error, Request};

/// A strict window holds a permit for up to a segment too long. With this many, a steady caller
/// still gets 60/61 of the rate, which is over 98%.
const DEFAULT_SEGMENTS: u32 = 60;
/// Room for the default windows of 250,000 callers with the longest keys.
const DEFAULT_MEMORY: usize = 256 << 20;

/// What outlives a reload.
pub(crate) struct Ledger<C> {
    pub(crate) usage: Usage<AnyCaller, AnyAlgorithm, C>,
    memory: usize,
    /// The Unix time at which the limiter started.
    started: Duration,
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

/// Everything that decides a limit's arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    pub(crate) rate: Rate,
    algorithm: Option<AlgorithmName>,
    pub(crate) burst: Option<u64>,
    segments: Option<u32>,
    pub(crate) align: Alignment,
}

impl Quota {
    /// The algorithm and its segments, with the defaults filled in.
    pub(crate) fn kind(&self) -> (AlgorithmName, Option<u32>) {
        match self.algorithm {
            Some(algorithm) => (algorithm, self.segments),
            None if self.fits_only_a_log() => (AlgorithmName::SlidingLog, self.segments),
            None => (AlgorithmName::StrictWindow, self.segments.or(Some(DEFAULT_SEGMENTS))),
        }
    }

    /// As when the period is too short to divide into the default segments.
    fn fits_only_a_log(&self) -> bool {
        SlidingWindow::strict(self.rate, DEFAULT_SEGMENTS).is_err()
            && SlidingLog::new(self.rate).is_ok()
    }

    /// `started` is the limiter's start in Unix time.
    fn build(&self, started: Duration) -> Result<AnyAlgorithm, String> {
        use AlgorithmName as Name;

        let offset = if self.align == Alignment::Utc { started } else { Duration::ZERO };
        let (rate, (name, segments)) = (self.rate, self.kind());
        let window = |window: SlidingWindow| window.with_offset(offset).into();
        let built = match (name, self.burst, segments) {
            _ if self.algorithm.is_none() && (self.burst.is_some() || self.segments.is_some()) => {
                return Err(
                    "`burst` and `segments` need an `algorithm`, such as gcra or sliding-window"
                        .into(),
                );
            }
            _ if self.algorithm.is_none() && self.align == Alignment::Utc => {
                return Err(
                    "without an `algorithm` the window slides, so it never turns at a set \
                    time such as midnight; for that, add algorithm = \"fixed-window\""
                        .into(),
                );
            }
            (Name::Gcra | Name::SlidingLog, ..) if self.align == Alignment::Utc => {
                return Err(format!(
                    "{name} has no windows to align; try algorithm = \"fixed-window\""
                ));
            }
            (Name::Gcra, Some(burst), None) => Gcra::new(rate, burst).map(Into::into),
            (Name::TokenBucket, Some(burst), None) => {
                TokenBucket::new(rate, burst).map(|bucket| bucket.with_offset(offset).into())
            }
            (Name::FixedWindow, None, None) => {
                FixedWindow::new(rate).map(|fixed| fixed.with_offset(offset).into())
            }
            (Name::SlidingWindow, None, Some(segments)) => {
                SlidingWindow::new(rate, segments).map(window)
            }
            (Name::StrictWindow, None, Some(segments)) => {
                SlidingWindow::strict(rate, segments).map(window)
            }
            (Name::SlidingLog, None, None) => SlidingLog::new(rate).map(Into::into),
            (Name::Gcra | Name::TokenBucket, ..) => {
                return Err(format!("{name} needs `burst`, and takes no `segments`"));
            }
            (Name::SlidingWindow | Name::StrictWindow, ..) => {
                return Err(format!("{name} needs `segments`, and takes no `burst`"));
            }
            _ => return Err(format!("{name} takes neither `burst` nor `segments`")),
        };
        built.map_err(|cause| cause.to_string())
    }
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
        let &config::Limit { rate, algorithm, burst, segments, align, .. } = settings;
        let rate =
            rate.ok_or_else(|| place.error(r#"a limit needs a rate, such as rate = "30/min""#))?;
        let quota = Quota { rate, algorithm, burst, segments, align };
        let started = previous.map_or(backend.start(unix_time), |previous| previous.ledger.started);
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
                let usage = backend.usage(&name, algorithm, options(memory, &place)?, identity);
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

    /// The limit's algorithm at another rate. A bucket keeps the time that it takes to refill.
    pub(crate) fn at_rate(&self, rate: Rate, burst: Option<u64>) -> Result<AnyAlgorithm, String> {
        let per_second = |rate: Rate| rate.count() as f64 / rate.period().as_secs_f64();
        let scaled = |burst: u64| match self.quota.rate.count() {
            0 => burst.max(1),
            _ => ((burst as f64 * per_second(rate) / per_second(self.quota.rate)).round() as u64)
                .max(1),
        };
        let burst = burst.or(self.quota.burst.map(scaled));
        Quota { rate, burst, ..self.quota }.build(self.ledger.started)
    }
}
