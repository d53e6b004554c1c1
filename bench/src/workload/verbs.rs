//! The verbs other than a plain check, each beside that check.

use std::time::Duration;

use super::outcome::Outcome::{self, Admitted, Denied};
use super::{FEW_KEYS, MANY_KEYS, Section, Workload, abbreviate};
use crate::contender::{Contender, Setup, Verb};
use crate::fixture::{Fixture, Requests};
use crate::keys::{self, KeyKind};
use crate::quota::Quota;
use crate::stream;

const VERBS: [(Verb, Outcome); 20] = [
    (Verb::Peek, Admitted),
    (Verb::Peek, Denied),
    (Verb::ThreeLimits, Admitted),
    (Verb::ThreeLimits, Denied),
    (Verb::Plan, Admitted),
    (Verb::Override, Admitted),
    (Verb::ExpiringOverride, Admitted),
    (Verb::TimedBan, Denied),
    (Verb::ChangedQuota, Admitted),
    (Verb::Detour, Admitted),
    (Verb::Calendar, Admitted),
    (Verb::Refund, Admitted),
    (Verb::Settle, Admitted),
    (Verb::Wait, Admitted),
    (Verb::WaitAsync, Admitted),
    (Verb::Reset, Admitted),
    (Verb::SetOverride, Admitted),
    (Verb::RemoveOverride, Admitted),
    (Verb::SetQuota, Admitted),
    (Verb::Stats, Admitted),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct VerbWorkload {
    verb: Verb,
    keys: u32,
    kind: KeyKind,
    outcome: Outcome,
}

impl VerbWorkload {
    pub(super) fn all() -> Vec<Self> {
        let row = |(verb, outcome)| Self { verb, keys: FEW_KEYS, kind: KeyKind::Integer, outcome };
        let mut workloads = Vec::from(VERBS.map(row));
        for keys in [FEW_KEYS, MANY_KEYS] {
            let batch = Self { keys, ..row((Verb::Batch, Admitted)) };
            let of_strings = Self { kind: KeyKind::ShortString, ..batch };
            workloads.extend([batch, Self { outcome: Denied, ..batch }, of_strings]);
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

    fn section(&self) -> Section {
        Section::Verbs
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

    fn section(&self) -> Section {
        Section::Verbs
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
