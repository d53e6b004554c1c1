//! What a replay has found, in the shape that `--json` prints.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Serialize;

use crate::line::is_date;
use crate::sorting::{BadLine, Survey};

const SECOND: u64 = 1_000_000_000;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    pub(super) logs: Logs<'a>,
    pub(super) configs: Vec<ConfigReport>,
    pub(super) change: Option<ChangeReport>,
}

#[derive(Serialize)]
pub(super) struct Logs<'a> {
    requests: u64,
    /// `None` for a trace whose times count from its own start.
    pub(super) first: Option<String>,
    pub(super) last: Option<String>,
    seconds: f64,
    without_path: u64,
    bad_lines: u64,
    first_bad_lines: &'a [BadLine],
}

impl<'a> Logs<'a> {
    pub(super) fn new(survey: &'a Survey) -> Self {
        Self {
            requests: survey.requests,
            first: date(survey.first),
            last: date(survey.last),
            seconds: (survey.last - survey.first) as f64 / SECOND as f64,
            without_path: survey.without_path,
            bad_lines: survey.bad_lines,
            first_bad_lines: &survey.first_bad_lines,
        }
    }
}

fn date(time: u64) -> Option<String> {
    Timestamp::from_nanosecond(time.into()).ok().filter(|_| is_date(time)).map(|it| it.to_string())
}

#[derive(Serialize)]
pub(super) struct ConfigReport {
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) counts: Counts,
    /// Of the denied requests, those from a blocked address.
    pub(super) blocked: u64,
    /// Of the admitted requests, those that no limit was enforced on.
    pub(super) unlimited: u64,
    /// The decisions that a limit's memory budget had a say in.
    pub(super) overflowed: u64,
    pub(super) policies: Vec<PolicyReport>,
    pub(super) limits: Vec<LimitReport>,
    pub(super) denied_callers: Ranked,
    pub(super) denied_by_trials: Ranked,
    pub(super) chart: Chart,
}

/// A request that something else denied is neither admitted nor denied here.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Counts {
    pub(super) requests: u64,
    pub(super) admitted: u64,
    pub(super) denied: u64,
}

impl Counts {
    #[inline]
    pub(super) fn count(&mut self, has_refused: bool, is_denied: bool) {
        self.requests += 1;
        self.admitted += u64::from(!has_refused && !is_denied);
        self.denied += u64::from(has_refused);
    }
}

#[derive(Serialize)]
pub(super) struct PolicyReport {
    pub(super) name: &'static str,
    pub(super) is_trial: bool,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

#[derive(Serialize)]
pub(super) struct LimitReport {
    pub(super) name: &'static str,
    pub(super) rate: Option<String>,
    pub(super) is_trial: bool,
    pub(super) is_judged: bool,
    pub(super) is_unrouted: bool,
    /// What it reads that the logs lack.
    pub(super) missing: Vec<String>,
    #[serde(flatten)]
    pub(super) counts: Counts,
    pub(super) busiest: Option<BusiestPeriods>,
}

/// Over a limit's callers, the most that each asked for in one period.
#[derive(Serialize)]
pub(super) struct BusiestPeriods {
    pub(super) callers: u64,
    /// Whether all but `most` are estimates.
    pub(super) is_sampled: bool,
    pub(super) median: u64,
    pub(super) p99: u64,
    pub(super) p999: u64,
    pub(super) most: u64,
}

#[derive(Serialize)]
pub(super) struct Ranked {
    pub(super) requests: u64,
    pub(super) callers: usize,
    /// Whether there were too many callers to keep, so that their figures may be too low.
    pub(super) is_lower_bound: bool,
    pub(super) most: Vec<RankedCaller>,
}

#[derive(Clone, Serialize)]
pub(super) struct RankedCaller {
    pub(super) limit: &'static str,
    pub(super) caller: String,
    pub(super) requests: u64,
}

#[derive(Serialize)]
pub(super) struct ChangeReport {
    pub(super) newly_refused: Ranked,
    pub(super) freed: Ranked,
}

/// Requests and denials in equal steps of time, from the first request on.
#[derive(Serialize)]
pub(super) struct Chart {
    pub(super) step_seconds: u64,
    pub(super) requests: Vec<u64>,
    pub(super) denied: Vec<u64>,
    #[serde(skip)]
    start: u64,
}

impl Chart {
    const MAX_STEPS: u64 = 60;

    pub(super) fn new(times: RangeInclusive<u64>) -> Self {
        const ROUND: [u64; 14] =
            [1, 2, 5, 10, 30, 60, 120, 300, 600, 1_800, 3_600, 10_800, 21_600, 43_200];
        let seconds = (times.end() - times.start()) / SECOND;
        let least = seconds / Self::MAX_STEPS + 1;
        let step_seconds = ROUND.into_iter().find(|&step| step >= least);
        let step_seconds = step_seconds.unwrap_or(least.next_multiple_of(86_400));
        let steps = vec![0; (seconds / step_seconds + 1) as usize];
        Self { step_seconds, requests: steps.clone(), denied: steps, start: *times.start() }
    }

    #[inline]
    pub(super) fn count(&mut self, time: u64, is_denied: bool) {
        let step = ((time - self.start) / SECOND / self.step_seconds) as usize;
        self.requests[step] += 1;
        self.denied[step] += u64::from(is_denied);
    }
}
