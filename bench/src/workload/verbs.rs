//! The verbs other than a plain check, each beside what its target names.

use std::time::Duration;

use super::outcome::Outcome::{self, Admitted, Denied};
use super::{Bound, FEW_KEYS, MANY_KEYS, Target, Workload, abbreviate};
use crate::contender::{Contender, Setup, Verb};
use crate::fixture::{Fixture, Requests};
use crate::keys::{self, KeyKind};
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
            row(Verb::Plan, Admitted, Some(1.4)),
            row(Verb::Override, Admitted, Some(1.4)),
            row(Verb::ExpiringOverride, Admitted, Some(1.4)),
            row(Verb::TimedBan, Denied, Some(2.0)),
            row(Verb::ChangedQuota, Admitted, Some(1.1)),
            row(Verb::Detour, Admitted, None),
            row(Verb::Calendar, Admitted, Some(1.2)),
            row(Verb::Refund, Admitted, Some(4.0)),
            row(Verb::Settle, Admitted, Some(4.0)),
            row(Verb::Wait, Admitted, Some(1.3)),
            row(Verb::WaitAsync, Admitted, Some(1.3)),
            row(Verb::Reset, Admitted, None),
            row(Verb::SetOverride, Admitted, None),
            row(Verb::RemoveOverride, Admitted, None),
            row(Verb::SetQuota, Admitted, None),
            row(Verb::Stats, Admitted, None),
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
            // A pause must not let time restore the permit before the verb does.
            Verb::Refund | Verb::Reset => Quota::SLOW,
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

    fn fixture(&self) -> Box<dyn Fixture> {
        let Self { verb, keys, .. } = *self;
        let setup = Setup::new(self.quota(), keys);
        let exhausted = self.outcome.exhausted_keys(keys);
        let order = |rng: &mut _| stream::uniform(keys, rng);
        // Only batches have rows of strings, and compiling every verb for them would be slow.
        if (verb, self.kind) == (Verb::Batch, KeyKind::ShortString) {
            let keys = (0..keys).map(keys::short_string).collect();
            return Requests::boxed(setup, Contender::batched, keys, exhausted, order);
        }
        let build = move |contender: Contender, setup: &_| contender.with_verb(verb, setup);
        Requests::boxed(setup, build, (0..keys).map(keys::integer).collect(), exhausted, order)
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
        workloads.retain(|row| row.keys <= FEW_KEYS);
        workloads.iter().try_for_each(|row| rehearse(row))?;
        rehearse(&CallerTimeWorkload)
    }
}
