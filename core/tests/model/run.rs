//! Sequences of every verb, as the properties draw them and the fuzzer reads them.

use ratecore::Override;

use crate::aim::{Cost, Pause};
use crate::judge::{Claim, Judge};
use crate::reference::{Quota, Time, UPTIME};
use crate::subject::{Call, Subject};

/// Enough to split a shard several times over, and few enough to keep a run short.
const MAX_CROWD_CHECKS: usize = 4_000;

/// A key, and what it asks for.
pub(crate) type Ask = (usize, Cost);

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Check(Ask),
    Peek(Ask),
    /// Checks, and keeps the receipt.
    Reserve(Ask),
    /// Spends whether or not the key has it.
    Charge(Ask),
    /// Checks all or none, and keeps the receipts.
    All(Vec<Ask>),
    Batch(Vec<Ask>),
    /// Checks consecutive keys in one batch, to force sweeps and splits.
    Crowd {
        first: usize,
        keys: u16,
        cost: u64,
    },
    /// Hands in a receipt, counting back from the newest and round again. `cost` takes the
    /// estimate for both the limit and what is available.
    Settle {
        age: usize,
        cost: Cost,
    },
    Reset {
        key: usize,
    },
    SetQuota(Quota),
    /// The calls that follow come with this plan.
    Plan(Option<Quota>),
    /// Pauses a key until the pause would end.
    Hold {
        key: usize,
        lasts: Pause,
    },
    /// It lasts until the pause would end.
    SetOverride {
        key: usize,
        to: Override<Quota>,
        lasts: Option<Pause>,
    },
    RemoveOverride {
        key: usize,
    },
    /// Moves the time, with a key to aim by.
    Pause(usize, Pause),
    /// Waits until `late` nanoseconds after a key's override ends.
    Outlast {
        key: usize,
        late: i8,
    },
    /// Repeats the last call that was told to wait, `late` nanoseconds after it was due.
    Retry {
        late: i8,
    },
}

pub(crate) struct Run {
    judge: Judge,
    claims: Vec<Claim>,
    now: Time,
    /// The furthest that time has come.
    latest: Time,
    /// The time of the last refund or change, which nothing goes back past.
    earliest: Time,
    /// The ends of overrides and pauses that time has yet to reach.
    ends: Vec<Time>,
    crowd_checks_left: usize,
}

impl Run {
    pub(crate) fn new(subject: Box<dyn Subject>, quota: Quota, has_room: bool) -> Self {
        Self {
            judge: Judge::new(subject, quota, has_room),
            claims: Vec::new(),
            now: 0,
            latest: 0,
            earliest: 0,
            ends: Vec::new(),
            crowd_checks_left: MAX_CROWD_CHECKS,
        }
    }

    pub(crate) fn apply(&mut self, operation: &Operation) {
        match *operation {
            Operation::Check(ask) => {
                let call = self.call(ask);
                self.judge.check(call);
            }
            Operation::Peek(ask) => {
                let call = self.call(ask);
                let _ = self.judge.peek(call);
            }
            Operation::Reserve(ask) => {
                let call = self.call(ask);
                self.claims.extend(self.judge.check_refundable(call));
            }
            Operation::Charge(ask) => {
                self.trusted_time();
                let call = self.call(ask);
                self.judge.charge(call);
            }
            Operation::All(ref asks) => {
                // It may refund.
                self.trusted_time();
                let calls = self.calls(asks);
                self.claims.extend(self.judge.check_all(&calls));
            }
            Operation::Batch(ref asks) => {
                let calls = self.calls(asks);
                self.judge.check_batch(&calls);
            }
            Operation::Crowd { first, keys, cost } => self.crowd(first, keys.into(), cost),
            Operation::Settle { age, cost } => {
                if let Some(age) = age.checked_rem(self.claims.len()) {
                    let (claim, now) =
                        (self.claims.remove(self.claims.len() - 1 - age), self.trusted_time());
                    let cost = cost.permits(claim.call.cost, claim.call.cost);
                    self.judge.settle(claim, cost, now);
                }
            }
            Operation::Plan(plan) => self.judge.set_plan(plan),
            Operation::Hold { key, lasts } => {
                let now = self.trusted_time();
                let end = self.end_of(lasts, key).max(now);
                self.ends.push(end);
                self.judge.pause(key, end - now, now);
            }
            Operation::Reset { key } => self.judge.reset(key),
            Operation::SetQuota(quota) => {
                let now = self.trusted_time();
                self.judge.set_quota(quota, now);
            }
            Operation::SetOverride { key, to, lasts } => {
                let now = self.trusted_time();
                let lasts = lasts.map(|pause| self.end_of(pause, key).saturating_sub(now));
                self.ends.extend(lasts.map(|lasts| now + lasts));
                self.judge.set_override(key, to, lasts, now);
            }
            Operation::RemoveOverride { key } => {
                let now = self.trusted_time();
                self.judge.remove_override(key, now);
            }
            Operation::Pause(key, pause) => self.move_to(self.end_of(pause, key)),
            Operation::Outlast { key, late } => {
                if let Some(until) = self.judge.preview(key, self.now).until {
                    self.wait_for(until, late);
                }
            }
            Operation::Retry { late } => {
                if let Some(call) = self.judge.waiting.filter(|call| call.at <= UPTIME) {
                    self.wait_for(call.at, late);
                    self.apply(&Operation::Check((call.key, Cost::Exactly(call.cost))));
                }
            }
        }
    }

    /// Asks each key for one permit too many, to find any that a sweep or a split lost or mixed up.
    pub(crate) fn audit(mut self) {
        let keys: Vec<_> = self.judge.accounts.keys().copied().collect();
        assert!(self.judge.subject.keys() <= Some(keys.len()), "a key is stored twice");
        for key in keys {
            self.apply(&Operation::Check((key, Cost::Available(1))));
        }
    }

    /// Taking a key to another plan is a change.
    fn prepare_for(&mut self, mut keys: impl Iterator<Item = usize>) {
        if keys.any(|key| self.judge.would_move(key)) {
            self.trusted_time();
        }
    }

    fn call(&mut self, (key, cost): Ask) -> Call {
        self.prepare_for(key..=key);
        let account = self.judge.preview_call(key, self.now);
        let cost = cost.permits(account.limit(), *account.available(self.now).end());
        Call { key, cost, at: self.now }
    }

    fn calls(&mut self, asks: &[Ask]) -> Vec<Call> {
        self.prepare_for(asks.iter().map(|ask| ask.0));
        asks.iter().map(|&ask| self.call(ask)).collect()
    }

    fn crowd(&mut self, first: usize, keys: usize, cost: u64) {
        if self.judge.subject.keys().is_some() {
            let keys = keys.min(self.crowd_checks_left);
            self.crowd_checks_left -= keys;
            self.prepare_for(first..first + keys);
            let calls: Vec<_> =
                (first..first + keys).map(|key| Call { key, cost, at: self.now }).collect();
            self.judge.check_batch(&calls);
        }
    }

    fn end_of(&self, pause: Pause, key: usize) -> Time {
        pause.end(self.now, &self.judge.preview(key, self.now).most.model)
    }

    fn wait_for(&mut self, time: Time, late: i8) {
        self.move_to(time.saturating_add_signed(late.into()).clamp(self.now, UPTIME));
    }

    fn move_to(&mut self, time: Time) {
        self.judge.is_exact &= time >= self.now;
        self.now = time.max(self.earliest);
        // The end of an override is a change too.
        let passed = self.ends.extract_if(.., |&mut end| end <= self.now);
        self.earliest = passed.fold(self.earliest, Time::max);
        self.latest = self.latest.max(self.now);
    }

    /// A refund or a change must not be earlier than the last check.
    fn trusted_time(&mut self) -> Time {
        (self.now, self.earliest) = (self.latest, self.latest);
        self.now
    }
}
