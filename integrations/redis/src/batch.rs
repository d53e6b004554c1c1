//! The jobs that share one script call: from their verbs to its steps, and from its reply to their
//! answers.
//!
//! The script spends and refunds by itself, whatever the state, as long as the key has the quota and
//! terms that were expected. Otherwise it sends the value, and the job goes round again with that.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use ratecore::{Algorithm, Nanos};
use ratecore_algorithms::Terms;

use crate::Error;
use crate::format::{Id, Origin, Stored, is_countable};
use crate::job::{Job, Part};
use crate::known::{Known, Memory};
use crate::operand::{Change, Expected, Meanwhile, Moment};
use crate::rules::{Effect, Rules, Verb};
use crate::script::{Reply, ScriptCall, Step};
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
    /// The operands that more steps may use, by the quota's id, the terms and the change.
    shared: Vec<((u64, [Terms; 2], Change), u8, [u8; 16])>,
    groups: Vec<Group>,
}

#[derive(Default)]
struct Group {
    steps: Vec<Step>,
    /// For each step, what it is known to leave if it is applied.
    plans: Vec<Plan>,
    /// They are all alike. There are none for a change of quota that goes before a job's own group.
    jobs: Vec<Job>,
}

enum Plan {
    /// The script applies the verb. If the key is absent, its value gets these first bytes.
    Applied([u8; 16]),
    /// The script only reads, and never passes.
    Read,
    /// The verb has been applied here, and the script stores the result.
    Replaced(Box<(Stored, Effect)>),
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
        let (steps, plans): (Vec<_>, Vec<_>) =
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
            None => self.push(Group { steps, plans, jobs: vec![job] }),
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

    fn step(&mut self, part: &mut Part, memory: &Memory) -> (Step, Plan) {
        let key = match self.keys.iter().position(|&(id, _)| id == part.id) {
            Some(index) => index as u8 + 1,
            None => {
                self.keys.push((part.id, usize::MAX));
                self.call.add_key(part.name())
            }
        };
        let (rules, now) = (part.rules.shifted(self.offset), self.moment.now);
        let (operand, plan) = match part.seen.take() {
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
                    Verb::Refund(claim, permits) if !has_ended => {
                        match expected.refund(claim, *permits, self.moment) {
                            Some(operand) => {
                                (self.call.add_operand(operand), Plan::Applied([0; 16]))
                            }
                            None => self.change(&expected, Change::Read),
                        }
                    }
                    verb => self.change(&expected, expected.change_for(verb, now)),
                }
            }
        };
        ([key, operand], plan)
    }

    fn change(&mut self, expected: &Expected<'_>, change: Change) -> (u8, Plan) {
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
        (operand, if change == Change::Read { Plan::Read } else { Plan::Applied(start) })
    }

    fn step_after_reading(
        &mut self,
        key: u8,
        mut stored: Stored,
        verb: &Verb,
        rules: &Rules,
    ) -> (u8, Plan) {
        let (now, old) = (self.moment.now, (stored.origin, stored.start));
        let usage = |stored: &Stored| (stored.account.usage.quota.id(), stored.account.usage.word);
        let before = usage(&stored);
        let has_moved = rules.meet(&mut stored, verb, now);
        let mut change = expected(&stored, rules).change_for(verb, now);
        if let (Verb::Charge { cost, .. }, Change::Spend { .. }) = (verb, change) {
            let usage = &stored.account.usage;
            let fits =
                usage.quota.consult(usage.word, &usage.history, now, *cost).decision.is_allowed();
            let has_debts = usage
                .quota
                .bounds(now, *cost)
                .is_some_and(|it| usage.word <= it.debt_ceiling.unwrap_or(0));
            change = if fits || has_debts { change } else { Change::Read };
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
                effect.claim.iter_mut().for_each(|claim| claim.era = after.era());
                return (operand, Plan::Replaced(Box::new((after, effect))));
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
        old: (Origin, [u8; 16]),
        new: &mut Stored,
        meanwhile: Meanwhile,
        rules: &Rules,
    ) -> u8 {
        new.renew(self.moment.now);
        let operand =
            expected(new, rules).replacement((old.0, &old.1), new, meanwhile, self.moment);
        self.call.add_operand(operand)
    }

    /// Answers the jobs that `reply` settles, and hands each of the others to `again`.
    pub(crate) fn settle(self, mut reply: Reply, memory: &Memory, mut again: impl FnMut(Job)) {
        let outcomes: Vec<_> = (self.groups.iter())
            .map(|group| {
                (reply.number(), Vec::from_iter(group.steps.iter().map(|_| reply.value())))
            })
            .collect();
        let foreign = Vec::from_iter(std::iter::from_fn(|| reply.number()));
        let replay = Replay { now: self.moment.now, offset: self.offset, sent: self.sent, memory };
        for (Group { steps, plans, jobs }, (applied, values)) in
            self.groups.into_iter().zip(outcomes)
        {
            let Some(first) = jobs.first() else { continue };
            let found =
                first.parts.iter().zip(values).zip(&steps).map(|((part, value), &[key, _])| {
                    let value = value.filter(|_| !foreign.contains(&key.into()));
                    Stored::decode(&value?, part.rules.shifted(replay.offset).usual(replay.now))
                });
            let found = found.collect();
            replay.settle(jobs, plans, applied.unwrap_or(0), found, &mut again);
        }
    }
}

fn expected<'a>(stored: &'a Stored, rules: &'a Rules) -> Expected<'a> {
    Expected { quota: &stored.account.usage.quota, terms: stored.account.terms, rules }
}

/// Works out what the script's changes meant, by making them again on the values that it found.
struct Replay<'a> {
    now: Nanos,
    offset: ClockOffset,
    sent: Instant,
    memory: &'a Memory,
}

impl Replay<'_> {
    /// `found` has `None` for a value that ratecore did not write.
    fn settle(
        &self,
        jobs: Vec<Job>,
        plans: Vec<Plan>,
        applied: usize,
        mut found: Vec<Option<Stored>>,
        again: &mut impl FnMut(Job),
    ) {
        let mut replaced = Vec::new();
        for (index, (plan, stored)) in
            plans.into_iter().zip(&mut found).enumerate().filter(|_| applied != 0)
        {
            match (plan, stored) {
                (Plan::Replaced(result), Some(stored)) => {
                    // Permits that others spent meanwhile are in the stored value, but not in this.
                    *stored = Stored { is_whole: false, ..result.0 };
                    replaced.push((index, result.1));
                }
                (Plan::Applied(start), Some(stored)) if stored.origin == Origin::Absent => {
                    stored.start = start
                }
                _ => {}
            }
        }
        let ids =
            Vec::from_iter(jobs.iter().take(1).flat_map(|job| &job.parts).map(|part| part.id));
        let mut answers = Vec::with_capacity(jobs.len());
        for (position, mut job) in jobs.into_iter().enumerate() {
            let effects = match position < applied {
                true => Some(self.applied(&job, &mut found, &replaced)),
                false => self.unapplied(&job, &found),
            };
            match effects {
                Some(effects) => answers.push((job, effects)),
                None => {
                    for (part, stored) in job.parts.iter_mut().zip(&found) {
                        part.seen = stored.clone().filter(|stored| stored.is_whole).map(Box::new);
                    }
                    again(job);
                }
            }
        }
        // A caller's next check must find what this one left.
        let is_rolled_back = applied == 0 && ids.len() > 1;
        for (index, (&id, stored)) in ids.iter().zip(found).enumerate() {
            // A key that is named twice was found the second time with the first charge in it.
            if let Some(stored) = stored.filter(|_| !(is_rolled_back && ids[..index].contains(&id)))
            {
                let (offset, confirmed, has_seeded) =
                    (self.offset, self.sent, AtomicBool::new(false));
                self.memory.remember(id, Arc::new(Known { stored, offset, confirmed, has_seeded }));
            }
        }
        answers.into_iter().for_each(|(job, effects)| job.finish(effects));
    }

    fn applied(
        &self,
        job: &Job,
        found: &mut [Option<Stored>],
        replaced: &[(usize, Effect)],
    ) -> Vec<Result<Effect, Error>> {
        let effects = job.parts.iter().zip(found).enumerate().map(|(index, (part, stored))| {
            let stored = stored.as_mut().ok_or_else(|| unreadable(part))?;
            let replaced = replaced.iter().find(|&&(at, _)| at == index).map(|&(_, effect)| effect);
            Ok(replaced.unwrap_or_else(|| {
                part.rules.shifted(self.offset).apply(&part.verb, stored, self.now)
            }))
        });
        effects.collect()
    }

    /// The job's effects, if the values show that it has nothing to store.
    fn unapplied(&self, job: &Job, found: &[Option<Stored>]) -> Option<Vec<Result<Effect, Error>>> {
        let (mut effects, mut would_change, mut is_refused) = (Vec::new(), false, false);
        for (part, stored) in job.parts.iter().zip(found) {
            let Some(mut stored) = stored.clone() else {
                effects.push(Err(unreadable(part)));
                continue;
            };
            let rules = part.rules.shifted(self.offset);
            if rules.meet(&mut stored, &part.verb, self.now) {
                return None;
            }
            let effect = rules.apply(&part.verb, &mut stored, self.now);
            would_change |= effect.has_changed;
            is_refused |= effect.decision.is_some_and(|decision| !decision.is_allowed());
            effects.push(Ok(Effect { claim: None, ..effect }));
        }
        if !would_change || is_refused {
            return Some(effects);
        }
        // A foreign value would stop the others every time, so all are decided without Redis.
        let cause = effects.iter().find_map(|effect| effect.as_ref().err())?;
        Some(vec![Err(cause.clone()); effects.len()])
    }
}

fn unreadable(part: &Part) -> Error {
    Error::Unavailable(format!("{} holds a value that ratecore did not write", part.name()))
}
