//! The jobs that share one script call: from their verbs to its steps.
//!
//! The script spends and refunds by itself, whatever the state, as long as the key has the quota and
//! terms that were expected. Otherwise it sends the value, and the job goes round again with that.

use std::time::Instant;

use ratecore::{Algorithm, Nanos};
use ratecore_algorithms::{Terms, Usage};

use crate::format::{Id, Stored, StoredFormat, is_countable};
use crate::job::{Job, JobPart};
use crate::known::Memory;
use crate::operand::{Change, Expected, Meanwhile, Moment};
use crate::replay::{Expectation, Replay};
use crate::rules::{KeyRules, Verb};
use crate::script::{Reply, ScriptCall, ScriptStep};
use crate::timeline::ClockOffset;

/// The most parts in one call. Each may take two operands.
pub(crate) const MAX_PARTS: usize = 64;

pub(crate) struct Batch {
    pub(crate) call: ScriptCall,
    moment: Moment,
    offset: ClockOffset,
    sent: Instant,
    /// The call's keys, each with the last group that has it.
    keys: Vec<(Id, usize)>,
    /// The operands that more steps may use, each with the first bytes that it gives a new value.
    shared: Vec<(OperandKey, u8, [u8; 16])>,
    groups: Vec<Group>,
}

/// What an operand is worked out from: the quota's id, the shared and local terms, and the change.
type OperandKey = (u64, [Terms; 2], Change);

#[derive(Default)]
struct Group {
    steps: Vec<ScriptStep>,
    /// For each step, what it is known to leave if it is applied.
    expectations: Vec<Expectation>,
    /// They are all alike. There are none for a change of quota that goes before a job's own group.
    jobs: Vec<Job>,
}

impl Batch {
    pub(crate) fn new(call: ScriptCall, moment: Moment, offset: ClockOffset) -> Self {
        let (keys, shared, groups) = Default::default();
        Self { call, moment, offset, sent: Instant::now(), keys, shared, groups }
    }

    pub(crate) fn jobs(&mut self) -> impl Iterator<Item = &mut Job> {
        self.groups.iter_mut().flat_map(|group| &mut group.jobs)
    }

    pub(crate) fn into_jobs(self) -> impl Iterator<Item = Job> {
        self.groups.into_iter().flat_map(|group| group.jobs)
    }

    pub(crate) fn add(&mut self, mut job: Job, memory: &Memory) {
        let (steps, expectations): (Vec<_>, Vec<_>) =
            job.parts.iter_mut().map(|it| self.step(it, memory)).unzip();
        let last = steps.first().map(|&[key, _]| self.keys[usize::from(key) - 1].1);
        let alike = last.and_then(|last| self.groups.get_mut(last)).filter(|group| {
            group.steps == steps
                && steps.len() == 1
                && job.is_question()
                && group.jobs.iter().any(Job::is_question)
        });
        match alike {
            Some(group) => group.jobs.push(job),
            None => self.push(Group { steps, expectations, jobs: vec![job] }),
        }
    }

    fn push(&mut self, group: Group) {
        group
            .steps
            .iter()
            .for_each(|&[key, _]| self.keys[usize::from(key) - 1].1 = self.groups.len());
        self.groups.push(group);
    }

    /// Finishes the call. No job may be added afterwards.
    pub(crate) fn seal(&mut self) {
        for group in &self.groups {
            self.call.add_group(group.jobs.len().max(1) as u8, &group.steps);
        }
    }

    fn step(&mut self, part: &mut JobPart, memory: &Memory) -> (ScriptStep, Expectation) {
        let key = match self.keys.iter().position(|&(id, _)| id == part.id) {
            Some(index) => index as u8 + 1,
            None => {
                self.keys.push((part.id, usize::MAX));
                self.call.add_key(part.name())
            }
        };
        let (rules, now) = (part.rules.shifted(self.offset), self.moment.now);
        let (operand, expectation) = match part.seen.take() {
            Some(seen) => self.step_after_reading(key, *seen, &part.verb, &rules),
            None => {
                // An override that was in force when the key was last seen probably still is.
                let known = memory.last_seen(part.id);
                let account = known.as_ref().map(|known| &known.stored.account);
                let has_ended =
                    account.is_some_and(|it| it.terms.has_own_quota() && it.terms.until <= now);
                let account = account.filter(|_| !has_ended);
                let own = account.filter(|it| it.terms.has_own_quota()).map(|it| &it.usage.quota);
                let terms = account.map(|account| account.terms).unwrap_or_default();
                let expected =
                    Expected { quota: own.unwrap_or(rules.usual(now)), terms, rules: &rules };
                match &part.verb {
                    Verb::Refund(admitted, permits) if !has_ended => {
                        match expected.refund(admitted, *permits, self.moment) {
                            Some(operand) => {
                                (self.call.add_operand(operand), Expectation::Applied([0; 16]))
                            }
                            None => self.change(&expected, Change::Read),
                        }
                    }
                    _ if account.is_some_and(|it| it.catch_up_at() <= now) => {
                        self.change(&expected, Change::Read)
                    }
                    verb => self.change(&expected, expected.change_for(verb, now)),
                }
            }
        };
        ([key, operand], expectation)
    }

    fn change(&mut self, expected: &Expected<'_>, change: Change) -> (u8, Expectation) {
        let terms = [expected.terms, expected.rules.terms(expected.terms, self.moment.now)];
        let identity = (expected.quota.id(), terms, change);
        let (_, operand, start) = match self.shared.iter().find(|(other, ..)| *other == identity) {
            Some(&shared) => shared,
            None => {
                let (operand, start) = expected.operand(change, self.moment);
                self.shared.push((identity, self.call.add_operand(operand), start));
                self.shared[self.shared.len() - 1]
            }
        };
        (
            operand,
            if change == Change::Read { Expectation::Read } else { Expectation::Applied(start) },
        )
    }

    fn step_after_reading(
        &mut self,
        key: u8,
        mut stored: Stored,
        verb: &Verb,
        rules: &KeyRules,
    ) -> (u8, Expectation) {
        let (now, old) = (self.moment.now, (stored.origin, stored.start));
        let usage = |stored: &Stored| (stored.account.usage.quota.id(), stored.account.usage.word);
        let before = usage(&stored);
        let has_moved = rules.meet(&mut stored, verb, now);
        let mut change = expected(&stored, rules).change_for(verb, now);
        if let Change::Spend { cost, allows_debt, .. } = change
            && is_beyond_the_script(&stored, (cost, allows_debt), now)
        {
            change = Change::Read;
        }

        if change == Change::Read {
            let mut after = stored.clone();
            let mut effect = rules.apply(verb, &mut after, now);
            if effect.has_changed {
                let meanwhile = match *verb {
                    Verb::Reset => Meanwhile::AreForgotten,
                    Verb::Check(cost) | Verb::Charge { cost, .. }
                        if !is_countable(&after.account.usage.quota) =>
                    {
                        after.spent = after.spent.wrapping_add(cost);
                        Meanwhile::AreAConflict(cost)
                    }
                    Verb::Pause(_) | Verb::SetOverride(..) | Verb::RemoveOverride
                        if usage(&after) == before && !after.has_voided() =>
                    {
                        Meanwhile::Stay
                    }
                    _ => Meanwhile::CountAsJustSpent,
                };
                let operand = self.replacement(old, &mut after, meanwhile, rules);
                effect.admitted.iter_mut().for_each(|admitted| admitted.era = after.era());
                return (operand, Expectation::Replaced(Box::new((after, effect))));
            }
        }
        if has_moved {
            // It is a group of its own, so that it stands even if the job's is denied.
            let operand = self.replacement(old, &mut stored, Meanwhile::CountAsJustSpent, rules);
            self.push(Group { steps: vec![[key, operand]], ..Group::default() });
        }
        self.change(&expected(&stored, rules), change)
    }

    fn replacement(
        &mut self,
        old: (StoredFormat, [u8; 16]),
        new: &mut Stored,
        meanwhile: Meanwhile,
        rules: &KeyRules,
    ) -> u8 {
        new.renew(self.moment.now);
        let operand =
            expected(new, rules).replacement((old.0, &old.1), new, meanwhile, self.moment);
        self.call.add_operand(operand)
    }

    /// Answers the jobs that `reply` settles, and hands each of the others to `again`. The script
    /// `ran_at` that time on the server's clock.
    pub(crate) fn settle(
        self,
        (mut reply, ran_at): (Reply, Nanos),
        memory: &Memory,
        mut again: impl FnMut(Job),
    ) {
        let outcomes: Vec<_> = (self.groups.iter())
            .map(|group| {
                (reply.number(), Vec::from_iter(group.steps.iter().map(|_| reply.value())))
            })
            .collect();
        let foreign = Vec::from_iter(std::iter::from_fn(|| reply.number()));
        let replay =
            Replay { now: self.moment.now, ran_at, offset: self.offset, sent: self.sent, memory };
        for (Group { steps, expectations, jobs }, (applied, values)) in
            self.groups.into_iter().zip(outcomes)
        {
            let Some(first) = jobs.first() else { continue };
            let found =
                first.parts.iter().zip(values).zip(&steps).map(|((part, value), &[key, _])| {
                    let value = value.filter(|_| !foreign.contains(&key.into()));
                    Stored::decode(&value?, part.rules.shifted(replay.offset).usual(replay.now))
                });
            let found = found.collect();
            replay.settle(jobs, expectations, applied.unwrap_or(0), found, &mut again);
        }
    }
}

/// Whether the script would refuse what must be spent: a charge that overdraws a window, or any cost
/// in a calendar's window that the server's clock has been set back from.
fn is_beyond_the_script(stored: &Stored, (cost, allows_debt): (u64, bool), now: Nanos) -> bool {
    let Usage { quota, word, history } = &stored.account.usage;
    let fits = quota.consult(*word, history, now, cost).decision.is_allowed();
    let Some(bounds) = quota.bounds(now, cost) else { return false };
    match fits {
        true => bounds.span.is_none() && bounds.ceiling.is_some_and(|ceiling| *word > ceiling),
        false => allows_debt && bounds.debt_ceiling.is_none_or(|ceiling| *word > ceiling),
    }
}

fn expected<'a>(stored: &'a Stored, rules: &'a KeyRules) -> Expected<'a> {
    Expected { quota: &stored.account.usage.quota, terms: stored.account.terms, rules }
}
