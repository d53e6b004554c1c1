//! The verbs other than a plain check, each beside what its target names.

use std::time::Duration;

use super::outcome::Outcome::{self, Admitted, Denied};
use super::{Bound, FEW_KEYS, MANY_KEYS, Target, Workload, abbreviate};
use crate::contender::{Contender, Setup, Verb};
use crate::fixture::{Fixture, Requests};
use crate::keys::{KeyKind, with_generator};
use crate::quota::Quota;
use crate::stream;

#[derive(Clone, Copy, Debug)]
pub(super) struct VerbWorkload {
    verb: Verb,
    keys: u32,
    kind: KeyKind,
    outcome: Outcome,
    bound: Option<Bound>,
}

impl VerbWorkload {
    pub(super) fn all() -> Vec<Self> {
        let row = |verb, outcome, within: Option<f64>| {
            let bound = within.map(Bound::OfBaseline);
            Self { verb, keys: FEW_KEYS, kind: KeyKind::Integer, outcome, bound }
        };
        let mut workloads = vec![
            row(Verb::Peek, Admitted, Some(1.0)),
            row(Verb::Peek, Denied, Some(1.0)),
            row(Verb::ThreeLimits, Admitted, Some(3.0)),
            row(Verb::ThreeLimits, Denied, None),
            row(Verb::Override, Admitted, Some(2.0)),
            row(Verb::ExpiringOverride, Admitted, Some(2.0)),
            row(Verb::ChangedQuota, Admitted, None),
            row(Verb::Refund, Admitted, None),
        ];
        for (keys, lead) in [(FEW_KEYS, 2.5), (MANY_KEYS, 5.0)] {
            let bound = Some(Bound::OverGovernor(lead));
            let batch = Self { keys, bound, ..row(Verb::Batch, Admitted, None) };
            workloads.extend([
                batch,
                Self { outcome: Denied, ..batch },
                Self { kind: KeyKind::ShortString, ..batch },
            ]);
        }
        workloads
    }

    fn quota(&self) -> Quota {
        match self.verb {
            // A pause must not let time restore the permit before its refund does.
            Verb::Refund => Quota::SLOW,
            _ => self.outcome.quota(),
        }
    }
}

impl Workload for VerbWorkload {
    fn name(&self, threads: usize) -> String {
        let (verb, keys, outcome) = (self.verb.name(), abbreviate(self.keys), self.outcome.name());
        format!("verb/{verb}/{keys}/{}/{outcome}/{threads}t", self.kind)
    }

    fn keys(&self) -> u32 {
        self.keys
    }

    fn threads(&self) -> &'static [usize] {
        &[1]
    }

    fn contenders(&self) -> Vec<Contender> {
        let mut contenders = vec![Contender::Ratecore, Contender::Baseline];
        contenders.extend((self.verb == Verb::Batch).then_some(Contender::Governor));
        contenders
    }

    fn target(&self) -> Target {
        Target::Verb(self.bound)
    }

    fn runs_under_criterion(&self) -> bool {
        self.keys <= FEW_KEYS
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let Self { verb, keys, .. } = *self;
        let setup = Setup::new(self.quota(), keys);
        let exhausted = self.outcome.exhausted_keys(keys);
        with_generator!(self.kind, |key| Requests::boxed(
            setup,
            move |contender, setup| contender.with_verb(verb, setup),
            (0..keys).map(key).collect(),
            exhausted,
            |rng| stream::uniform(keys, rng),
        ))
    }
}

/// An unkeyed limiter that is told the time.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallerTimeWorkload;

impl Workload for CallerTimeWorkload {
    fn name(&self, threads: usize) -> String {
        format!("verb/caller-time/unkeyed/admitted/{threads}t")
    }

    fn keys(&self) -> u32 {
        1
    }

    fn threads(&self) -> &'static [usize] {
        &[1]
    }

    fn contenders(&self) -> Vec<Contender> {
        vec![Contender::Ratecore, Contender::Floor]
    }

    fn target(&self) -> Target {
        Target::Verb(Some(Bound::Floor))
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        // Each request carries the time in place of a key, so that every call has to convert it.
        let times = vec![Duration::from_millis(1_500)];
        let order = |rng: &mut _| stream::uniform(1, rng);
        Requests::boxed(Setup::new(Quota::DEEP, 1), Contender::on_caller_time, times, 0, order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_contender_gives_the_expected_answers() -> anyhow::Result<()> {
        let mut workloads = VerbWorkload::all();
        workloads.retain(VerbWorkload::runs_under_criterion);
        workloads.iter().try_for_each(|row| rehearse(row))?;
        rehearse(&CallerTimeWorkload)
    }
}
