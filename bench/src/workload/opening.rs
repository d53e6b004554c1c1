//! Sliding windows at their slowest: every call opens a segment.

use std::time::Duration;

use super::algorithms::Case;
use super::{FEW_KEYS, MANY_KEYS, Section, Workload, abbreviate};
use crate::contender::Contender;
use crate::fixture::Fixture;
use crate::fixture::paced::{Pace, PacedRequests};
use crate::keys::integer;
use crate::quota::{Algorithm, Quota};

/// A window, and a pace at which no key calls twice in one of its segments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub(crate) case: Case,
    pub(crate) pace: Pace,
}

pub(crate) const WINDOW_12: Window =
    Window::new("window-12", Algorithm::SlidingWindow { segments: 12 }, 6);
pub(crate) const STRICT_60: Window =
    Window::new("strict-60", Algorithm::StrictWindow { segments: 60 }, 20);

impl Window {
    /// Each key calls once in a pass, at a random place. `passes` in a period must divide the
    /// segments, so that passes share none, and leave each pass several, so that gaps vary.
    const fn new(name: &'static str, algorithm: Algorithm, passes: u32) -> Self {
        Self {
            case: Case::new(name, Quota::new(algorithm, 1_000, Duration::from_secs(60))),
            pace: Pace { requests_per_period: passes, warm_up_periods: 1 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OpeningWorkload {
    window: Window,
    keys: u32,
}

impl OpeningWorkload {
    pub(super) fn all() -> Vec<Self> {
        let rows = |window| [FEW_KEYS, MANY_KEYS].map(|keys| Self { window, keys });
        [WINDOW_12, STRICT_60].into_iter().flat_map(rows).collect()
    }
}

impl Workload for OpeningWorkload {
    fn name(&self, threads: usize) -> String {
        format!("{}/{}/u64/opening/{threads}t", self.window.case.name, abbreviate(self.keys))
    }

    fn keys(&self) -> u32 {
        self.keys
    }

    fn threads(&self) -> &'static [usize] {
        &[1]
    }

    fn contenders(&self) -> Vec<Contender> {
        Contender::WITH_BASELINE.to_vec()
    }

    fn section(&self) -> Section {
        Section::Algorithms
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let (Window { case, pace }, keys) = (self.window, (0..self.keys).map(integer).collect());
        Box::new(PacedRequests::new(case.quota, keys, pace, false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> anyhow::Result<()> {
        [WINDOW_12, STRICT_60]
            .into_iter()
            .try_for_each(|window| rehearse(&OpeningWorkload { window, keys: 1_000 }))
    }
}
