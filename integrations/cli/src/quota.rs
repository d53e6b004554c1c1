//! The algorithm and quota that a replay's flags describe.

use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use ratecore::{AnyAlgorithm, FixedWindow, Gcra, Rate, SlidingLog, SlidingWindow, TokenBucket};
use ratecore_policy::Config;
use ratecore_policy::config::{self, Count, Limit, Policy};

use crate::trace::sample;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "One quota for each client, in place of --config")]
#[group(conflicts_with = "configs")]
pub(crate) struct QuotaFlags {
    /// The algorithm that decides
    #[arg(long, value_enum, default_value_t = AlgorithmName::Gcra, ignore_case = true)]
    algorithm: AlgorithmName,

    /// The sustained rate for each key, such as 30/min. Required with a file
    #[arg(long, allow_hyphen_values = true)]
    rate: Option<Rate>,

    /// For gcra and token-bucket: the most that a key can spend at once. Required with a file
    #[arg(long, allow_negative_numbers = true)]
    burst: Option<u64>,

    /// For token-bucket: refill one permit at a time
    #[arg(long)]
    smooth: bool,

    /// For sliding-window: the segments in one period. Required with a file
    #[arg(long, allow_negative_numbers = true)]
    segments: Option<u32>,

    /// For sliding-window: never admit more than the count in any span of one period
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum AlgorithmName {
    /// Up to the burst at once, then evenly spaced at the rate
    Gcra,
    /// Holds the burst, and gains the count at each period
    TokenBucket,
    /// The count in a window that moves a segment at a time
    SlidingWindow,
    /// The count in each window
    FixedWindow,
    /// The count in any span of one period
    SlidingLog,
}

impl AlgorithmName {
    fn takes_burst(self) -> bool {
        matches!(self, Self::Gcra | Self::TokenBucket)
    }

    fn takes_segments(self) -> bool {
        self == Self::SlidingWindow
    }
}

impl QuotaFlags {
    /// Gives the sample's value to each flag that the algorithm needs and lacks.
    pub(crate) fn with_sample_defaults(self) -> Self {
        Self {
            rate: self.rate.or(Some(sample::RATE)),
            burst: self.burst.or(self.algorithm.takes_burst().then_some(sample::BURST)),
            segments: self.segments.or(self.algorithm.takes_segments().then_some(sample::SEGMENTS)),
            ..self
        }
    }

    pub(crate) fn build(&self) -> Result<AnyAlgorithm> {
        self.refuse_stray_flags()?;
        let name = self.algorithm;
        let needs = |what| format!("{name} on a trace file needs {what}");
        let rate = self.rate.with_context(|| needs("a rate, such as --rate 30/min"))?;
        let burst = self.burst.with_context(|| {
            needs("a burst, the most that a key can spend at once, such as --burst 5")
        });
        let segments =
            self.segments.with_context(|| needs("a number of segments, such as --segments 6"));

        Ok(match name {
            AlgorithmName::Gcra => Gcra::new(rate, burst?)?.into(),
            AlgorithmName::TokenBucket if self.smooth => TokenBucket::smooth(rate, burst?)?.into(),
            AlgorithmName::TokenBucket => TokenBucket::new(rate, burst?)?.into(),
            AlgorithmName::SlidingWindow if self.strict => {
                SlidingWindow::strict(rate, segments?)?.into()
            }
            AlgorithmName::SlidingWindow => SlidingWindow::new(rate, segments?)?.into(),
            AlgorithmName::FixedWindow => FixedWindow::new(rate)?.into(),
            AlgorithmName::SlidingLog => SlidingLog::new(rate)?.into(),
        })
    }

    /// The quota as one policy for every request, by its client.
    pub(crate) fn to_config(self, count: Count) -> Result<Config> {
        self.build()?;
        let algorithm = match self.algorithm {
            AlgorithmName::Gcra => config::AlgorithmName::Gcra,
            AlgorithmName::TokenBucket if self.smooth => config::AlgorithmName::Gcra,
            AlgorithmName::TokenBucket => config::AlgorithmName::TokenBucket,
            AlgorithmName::SlidingWindow if self.strict => config::AlgorithmName::StrictWindow,
            AlgorithmName::SlidingWindow => config::AlgorithmName::SlidingWindow,
            AlgorithmName::FixedWindow => config::AlgorithmName::FixedWindow,
            AlgorithmName::SlidingLog => config::AlgorithmName::SlidingLog,
        };
        let (Self { rate, burst, segments, .. }, algorithm) = (self, Some(algorithm));
        let key = vec!["ip".into()];
        let limit = Limit { rate, algorithm, burst, segments, count, key, ..Limit::default() };
        let policies = [("quota".into(), Policy { limit, ..Policy::default() })].into();
        Ok(Config { fallback: Some("quota".into()), policies, ..Config::default() })
    }

    fn refuse_stray_flags(&self) -> Result<()> {
        let name = self.algorithm;
        let only_for = |flag: &str, is_given: bool, applies: fn(AlgorithmName) -> bool| {
            let owners = AlgorithmName::value_variants().iter().filter(|&&owner| applies(owner));
            ensure!(
                !is_given || applies(name),
                "{flag} does not apply to {name}; drop it, or use --algorithm {}",
                owners.map(ToString::to_string).collect::<Vec<_>>().join(" or ")
            );
            Ok(())
        };
        only_for("--burst", self.burst.is_some(), AlgorithmName::takes_burst)?;
        only_for("--smooth", self.smooth, |name| name == AlgorithmName::TokenBucket)?;
        only_for("--segments", self.segments.is_some(), AlgorithmName::takes_segments)?;
        only_for("--strict", self.strict, AlgorithmName::takes_segments)
    }
}

impl fmt::Display for QuotaFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.rate.map(|rate| format!(" at {rate}")),
            self.burst.map(|burst| format!(", burst {burst}")),
            self.smooth.then(|| ", smooth".to_owned()),
            self.segments.map(|segments| format!(", segments {segments}")),
            self.strict.then(|| ", strict".to_owned()),
        ];
        write!(f, "{}{}", self.algorithm, parts.into_iter().flatten().collect::<String>())
    }
}

impl fmt::Display for AlgorithmName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
