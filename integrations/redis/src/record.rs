//! All that Redis holds for one key, and what each verb does to it. Nothing here does any I/O.

use std::borrow::Cow;
use std::time::Duration;

use ratecore::{Algorithm, AnyAlgorithm, Decision, Nanos, Override};

use crate::tally::{Charge, Tally};
use crate::timeline::{Lead, end_of};

pub(crate) type Treatment = Override<AnyAlgorithm>;

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) exception: Option<Exception>,
    pub(crate) tally: Option<Tally>,
}

/// An override, and when it ends.
#[derive(Clone, Copy)]
pub(crate) struct Exception {
    pub(crate) treatment: Treatment,
    pub(crate) until: Nanos,
}

/// How the asking instance treats a key that has no shared override.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) quota: AnyAlgorithm,
    pub(crate) exception: Option<Exception>,
    /// When the instance last changed either.
    pub(crate) since: Nanos,
}

impl Terms {
    pub(crate) fn shifted(self, lead: Lead) -> Self {
        let exception = self.exception.map(|own| Exception { until: lead.shift(own.until), ..own });
        Self { exception, since: lead.shift(self.since), ..self }
    }
}

/// The treatment that is in force at some instant.
pub(crate) struct Rule {
    pub(crate) treatment: Treatment,
    since: Nanos,
    until: Nanos,
}

#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Check(u64),
    Peek(u64),
    Refund(Charge),
    Reset,
    SetOverride(Treatment, Option<Duration>),
    RemoveOverride,
}

/// What a verb did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effect {
    pub(crate) decision: Option<Decision>,
    pub(crate) charge: Option<Charge>,
    pub(crate) has_changed: bool,
}

impl Record {
    pub(crate) fn rule(&self, terms: &Terms, now: Nanos) -> Rule {
        let mut since = terms.since;
        for &Exception { treatment, until } in self.exception.iter().chain(&terms.exception) {
            if now < until {
                return Rule { treatment, since, until };
            }
            since = since.max(until);
        }
        Rule { treatment: Override::Quota(terms.quota), since, until: Nanos::MAX }
    }

    /// The decision that a check would give.
    pub(crate) fn decide(&self, terms: &Terms, now: Nanos, cost: u64) -> Decision {
        let now = self.not_before_last_write(now);
        let rule = self.rule(terms, now);
        let decision = match rule.treatment {
            Override::Unlimited => Decision::unlimited(),
            Override::Blocked if cost == 0 => nothing_left(0),
            Override::Blocked => nothing_left(0).denied(None),
            Override::Quota(quota) => {
                let tally = self.tally_under(quota, rule.since, now);
                let decision = tally.consult(now.max(tally.at), cost);
                match Duration::from_nanos(tally.at.saturating_sub(now)) {
                    Duration::ZERO => decision,
                    delay => {
                        let full_after = delay.saturating_add(decision.reset_after());
                        let spent = Decision::new(quota.limit(), 0, full_after);
                        if cost == 0 { spent } else { spent.denied(wait(&decision, delay)) }
                    }
                }
            }
        };
        let left = Duration::from_nanos(rule.until - now);
        if rule.until == Nanos::MAX || wait(&decision, Duration::ZERO).is_some_and(|it| it < left) {
            return decision;
        }
        decision.denied(wait(&self.decide(terms, rule.until, cost), left))
    }

    /// Copies `record` only if the verb may change it.
    pub(crate) fn apply(record: &mut Cow<Self>, verb: Verb, terms: &Terms, now: Nanos) -> Effect {
        let now = record.not_before_last_write(now);
        let has_changed = match verb {
            Verb::Check(cost) | Verb::Peek(cost) => {
                let decision = record.decide(terms, now, cost);
                let spends = matches!(verb, Verb::Check(1..)) && decision.is_allowed();
                let charge =
                    spends.then(|| record.to_mut().charge(&decision, terms, now, cost)).flatten();
                return Effect { decision: Some(decision), charge, has_changed: charge.is_some() };
            }
            Verb::Refund(charge) => {
                record.to_mut().tally.as_mut().is_some_and(|tally| tally.refund(&charge, now))
            }
            Verb::Reset => record.to_mut().tally.take().is_some(),
            Verb::SetOverride(treatment, duration) => {
                let exception = Exception { treatment, until: end_of(duration, now) };
                record.to_mut().replace_exception(Some(exception), terms, now);
                true
            }
            Verb::RemoveOverride => {
                let is_in_force = record.exception.is_some_and(|shared| now < shared.until);
                if is_in_force {
                    record.to_mut().replace_exception(None, terms, now);
                }
                is_in_force
            }
        };
        Effect { has_changed, ..Effect::default() }
    }

    /// When the record comes to mean the same as none.
    pub(crate) fn idle_at(&self, terms: &Terms, now: Nanos) -> Nanos {
        let usage_ends = self.tally.as_ref().map_or(0, |tally| {
            let (idle_at, until) = (tally.idle_at(), self.rule(terms, now).until);
            match self.rule(terms, until).treatment {
                Override::Quota(next) if until < idle_at => {
                    idle_at.max(tally.carried(next, until.max(tally.at)).idle_at())
                }
                _ => idle_at,
            }
        });
        usage_ends.max(self.exception.map_or(0, |shared| shared.until))
    }

    /// Another instance's estimate of the time may be a little ahead of this one's.
    fn not_before_last_write(&self, now: Nanos) -> Nanos {
        self.tally.as_ref().map_or(now, |tally| now.max(tally.at))
    }

    /// The key's usage in the units of `quota`, which has been in force `since`. The result's time
    /// is after `now` if nothing may be spent until then.
    fn tally_under(&self, quota: AnyAlgorithm, since: Nanos, now: Nanos) -> Cow<'_, Tally> {
        Cow::Owned(match &self.tally {
            None => Tally::fresh(quota),
            Some(tally) if tally.quota == quota => return Cow::Borrowed(tally),
            Some(tally) if tally.at <= since => tally.carried(quota, since.min(now)),
            // Another instance is using another quota. Cutting the usage down to this one's limit
            // would hand that instance the difference at every turn, so wait until it fits.
            Some(tally) => tally.carried(quota, tally.falls_to(quota.limit())),
        })
    }

    fn charge(
        &mut self,
        granted: &Decision,
        terms: &Terms,
        now: Nanos,
        cost: u64,
    ) -> Option<Charge> {
        let Rule { treatment: Override::Quota(quota), since, .. } = self.rule(terms, now) else {
            return None;
        };
        if let Cow::Owned(converted) = self.tally_under(quota, since, now) {
            self.tally = Some(converted);
        }
        self.exception.take_if(|shared| shared.until <= now);
        Some(self.tally.as_mut()?.charge(granted, now, cost))
    }

    fn replace_exception(&mut self, exception: Option<Exception>, terms: &Terms, now: Nanos) {
        let before = self.rule(terms, now);
        self.convert(before.treatment, before.since.min(now));
        self.exception = exception;
        self.convert(self.rule(terms, now).treatment, now);
    }

    /// While a key is unlimited or blocked, its usage stays under the quota that it had.
    fn convert(&mut self, treatment: Treatment, at: Nanos) {
        if let (Override::Quota(quota), Some(tally)) = (treatment, &mut self.tally)
            && tally.quota != quota
        {
            *tally = tally.carried(quota, at.max(tally.at));
        }
    }
}

/// How long until a request passes that gets `decision` after `delay`. `None` if it never does.
pub(crate) fn wait(decision: &Decision, delay: Duration) -> Option<Duration> {
    let then = if decision.is_allowed() { Duration::ZERO } else { decision.retry_after()? };
    Some(then.saturating_add(delay))
}

pub(crate) fn nothing_left(limit: u64) -> Decision {
    Decision::new(limit, 0, Duration::ZERO)
}
