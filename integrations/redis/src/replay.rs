//! From the values that the script found to the answers of its jobs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use ratecore::Nanos;

use crate::Error;
use crate::format::{Stored, StoredFormat};
use crate::job::{Job, JobPart};
use crate::known::{Known, Memory};
use crate::rules::{Effect, Verb};
use crate::timeline::ClockOffset;

/// What a step leaves if it is applied.
pub(crate) enum Expectation {
    /// The script applies the verb. If the key is absent, its value gets these first bytes.
    Applied([u8; 16]),
    /// The script only reads, and never passes.
    Read,
    /// The verb has been applied here, and the script stores the result.
    Replaced(Box<(Stored, Effect)>),
}

/// Works out what the script's changes meant, by making them again on the values that it found.
pub(crate) struct Replay<'a> {
    /// The time that the operands were for.
    pub(crate) now: Nanos,
    /// The server's time. Another instance may have spent at any time up to it, and so after `now`.
    pub(crate) ran_at: Nanos,
    pub(crate) offset: ClockOffset,
    pub(crate) sent: Instant,
    pub(crate) memory: &'a Memory,
}

impl Replay<'_> {
    /// `found` has `None` for a value that ratecore did not write.
    pub(crate) fn settle(
        &self,
        jobs: Vec<Job>,
        expectations: Vec<Expectation>,
        applied: usize,
        mut found: Vec<Option<Stored>>,
        again: &mut impl FnMut(Job),
    ) {
        let mut replaced = Vec::new();
        for (index, (expectation, stored)) in
            expectations.into_iter().zip(&mut found).enumerate().filter(|_| applied != 0)
        {
            match (expectation, stored) {
                (Expectation::Replaced(result), Some(stored)) => {
                    // Permits that others spent meanwhile are in the stored value, but not in this.
                    *stored = Stored { is_whole: false, ..result.0 };
                    replaced.push((index, result.1));
                }
                (Expectation::Applied(start), Some(stored))
                    if stored.origin == StoredFormat::Absent =>
                {
                    stored.start = start;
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
                false => self.unapplied(&mut job, &found),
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
            let rules = part.rules.shifted(self.offset);
            let mut effect = replaced.unwrap_or_else(|| rules.apply(&part.verb, stored, self.now));
            if self.ran_at > self.now && effect.decision.is_some_and(|it| it.is_allowed()) {
                // At the earlier time, a bucket would seem to have a part of a permit less.
                let unspent = if let Verb::Peek(cost) = part.verb { cost } else { 0 };
                let standing = rules.decide(&stored.account, self.ran_at, unspent);
                effect.decision = Some(standing).filter(|it| it.is_allowed()).or(effect.decision);
            }
            Ok(effect)
        });
        effects.collect()
    }

    /// The job's effects, if the values show that it has nothing to store.
    fn unapplied(
        &self,
        job: &mut Job,
        found: &[Option<Stored>],
    ) -> Option<Vec<Result<Effect, Error>>> {
        let (mut effects, mut would_change, mut is_refused) = (Vec::new(), false, false);
        let mut is_refused_later = false;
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
            if let (Verb::Check(cost) | Verb::Peek(cost), Some(decision)) =
                (&part.verb, effect.decision)
                && !decision.is_allowed()
            {
                is_refused = true;
                is_refused_later |=
                    !rules.decide(&stored.account, self.ran_at.max(self.now), *cost).is_allowed();
            }
            effects.push(Ok(Effect { admitted: None, ..effect }));
        }
        if is_refused && !is_refused_later && !std::mem::replace(&mut job.is_confirming, true) {
            return None;
        }
        if !would_change || is_refused {
            return Some(effects);
        }
        // A foreign value would stop the others every time, so all are decided without Redis.
        let cause = effects.iter().find_map(|effect| effect.as_ref().err())?;
        Some(vec![Err(cause.clone()); effects.len()])
    }
}

fn unreadable(part: &JobPart) -> Error {
    Error::Unavailable(format!("{} holds a value that ratecore did not write", part.name()))
}
