//! Applies operations to a limiter and to the models, which judge every decision.

use hashbrown::HashMap;
use ratecore::Options;

use crate::reference::{Model, Quota, Time, UPTIME};
use crate::script::{Keys, Operation, Setup};
use crate::subject::{Call, Subject, Subjects};
use crate::text_keys::TextKeys;

/// Enough to split a shard several times over, and few enough to keep a run short.
const MAX_CROWD_CHECKS: usize = 4_000;

pub(crate) struct Run {
    subject: Box<dyn Subject>,
    quota: Quota,
    models: HashMap<usize, Model>,
    now: Time,
    /// On a small budget, or once time has gone back, the promise is only "never more".
    is_exact: bool,
    /// The last call that was told to wait, at the time when it is due.
    waiting: Option<Call>,
    crowd_checks_left: usize,
}

impl Run {
    /// `None` if the limiter refuses the quota or the budget.
    pub(crate) fn new(Setup { keys, budget, quota }: Setup) -> Option<Self> {
        let mut options = Options::with_seed([7; 32]);
        if budget != 0 {
            options = options.memory_budget(usize::from(budget) << 10).ok()?;
        }
        let subject = match keys {
            Keys::Numbers => Subjects::new(quota, options).ok()?.keyed,
            Keys::Clocked => Subjects::new(quota, options).ok()?.keyed_any,
            Keys::Text => Box::new(TextKeys::new(quota, options).ok()?),
        };
        Some(Self {
            subject,
            quota,
            models: HashMap::new(),
            now: 0,
            is_exact: budget == 0,
            waiting: None,
            crowd_checks_left: MAX_CROWD_CHECKS,
        })
    }

    pub(crate) fn apply(&mut self, operation: Operation) {
        match operation {
            Operation::Check { key, cost } => self.check(key, cost),
            Operation::Drain { key, extra } => {
                let now = self.now;
                let available = self.model(key).available(now);
                self.check(key, available.saturating_add_signed(extra.into()));
            }
            Operation::Crowd { first, keys, cost } => {
                let keys = self.crowd_checks_left.min(keys.into());
                self.crowd_checks_left -= keys;
                (first..first + keys).for_each(|key| self.check(key, cost));
            }
            Operation::Retry { late } => {
                if let Some(Call { key, cost, at }) = self.waiting {
                    self.advance_to(at.saturating_add_signed(late.into()));
                    self.check(key, cost);
                }
            }
            Operation::Wait { nanos } => self.advance_to(self.now + nanos),
            Operation::Idle { percent } => {
                self.advance_to(self.now + self.quota.period * Time::from(percent) / 100);
            }
            Operation::Rewind { nanos } => {
                self.now = self.now.saturating_sub(nanos);
                self.is_exact = false;
            }
        }
    }

    /// Asks each key for one permit too many, to find any that a sweep or a split lost or mixed up.
    pub(crate) fn audit(mut self) {
        assert!(self.subject.keys() <= Some(self.models.len()), "a key is stored twice");
        // The map's order is random, and a failure must repeat.
        let mut keys: Vec<_> = self.models.keys().copied().collect();
        keys.sort_unstable();
        for key in keys {
            self.apply(Operation::Drain { key, extra: 1 });
        }
    }

    fn check(&mut self, key: usize, cost: u64) {
        let at = self.now;
        let decision = self.subject.check(Call { key, cost, at });
        if self.is_exact {
            assert!(!decision.is_overflow(), "key {key} overflowed with memory to spare");
            self.model(key).assert_exact(at, cost, &decision);
        } else {
            self.model(key).assert_no_more(at, cost, &decision);
        }
        if let Some(wait) = decision.retry_after() {
            self.waiting = Some(Call { key, cost, at: at + wait.as_nanos() });
        }
    }

    fn model(&mut self, key: usize) -> &mut Model {
        self.models.entry(key).or_insert_with(|| Model::new(self.quota))
    }

    fn advance_to(&mut self, time: Time) {
        self.now = time.clamp(self.now, UPTIME);
    }
}
