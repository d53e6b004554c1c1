//! A cost for one key of one limiter: alone, or together with others.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, iter};

use ratecore::{Algorithm, AnyAlgorithm, Decision};

use crate::Receipt;
use crate::format::Id;
use crate::job::{Job, JobAnswer, JobPart};
use crate::limit::Limit;
use crate::receipt::Charged;
use crate::rules::{KeyRules, Verb};
use crate::timeline::nanos;

/// The shortest wait that a request is told when waiters are ahead of it.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// A cost for one key of one limiter. It borrows nothing, and nothing happens until it is used.
#[derive(Clone)]
#[must_use = "a request does nothing until it is used"]
pub struct Request {
    pub(crate) limit: Arc<Limit>,
    pub(crate) id: Id,
    pub(crate) plan: Option<AnyAlgorithm>,
    pub(crate) cost: u64,
    spends: bool,
    start: Option<Instant>,
    /// Whether it goes before the key's waiters in this instance.
    pub(crate) has_the_turn: bool,
}

impl Request {
    pub(crate) fn new(limit: Arc<Limit>, id: Id, plan: Option<AnyAlgorithm>, cost: u64) -> Self {
        Self { limit, id, plan, cost, spends: true, start: None, has_the_turn: false }
    }

    /// Asks for the permits without spending them. In [`check_all`], it can still deny the rest.
    pub fn uncharged(self) -> Self {
        Self { spends: false, ..self }
    }

    /// Counts the store's timeout from `start`, so that calls in a row can share one.
    pub fn timed_from(self, start: Instant) -> Self {
        Self { start: Some(start), ..self }
    }

    /// The decision that a check would give. It spends nothing, and does not create the key.
    pub async fn peek(self) -> Decision {
        self.uncharged().check_refundable().await.0
    }

    /// Checks, and on admission gives a receipt.
    ///
    /// If the future is dropped before it is done, whatever Redis has charged is refunded.
    pub async fn check_refundable(self) -> (Decision, Option<Receipt>) {
        let now = Instant::now();
        if let Some(denial) = self.known_denial(now) {
            return (denial, None);
        }
        let Outcome { decision, mut receipts, .. } = ask(vec![self], now).await;
        (decision, receipts.pop().flatten())
    }

    /// A denial that this instance can give without asking Redis.
    fn known_denial(&self, now: Instant) -> Option<Decision> {
        let rules = self.limit.rules(self.id, self.plan.as_ref());
        self.behind_waiters(&rules)
            .or_else(|| self.limit.known_denial(self.id, &rules, self.cost, now))
    }

    /// The denial for a request that must let this instance's waiters go first.
    fn behind_waiters(&self, rules: &KeyRules) -> Option<Decision> {
        let queue =
            self.limit.queues.get(self.id).filter(|_| self.cost != 0 && !self.has_the_turn)?;
        let known = self.limit.store.0.memory.last_seen(self.id)?;
        let (rules, account) = (rules.shifted(known.offset), &known.stored.account);
        let now = known.offset.shift(self.limit.now());
        let alone = rules.is_met(account, now).then(|| rules.decide(account, now, self.cost))?;
        if alone.wait().is_none() || alone == Decision::unlimited() {
            return None;
        }
        // Where a history was cut short, the waits that it gives are too long.
        let wait_for =
            |cost| rules.decide(account, now, cost).wait().filter(|_| known.stored.is_whole);
        let ready_at = |cost| now.saturating_add(wait_for(cost).map_or(0, nanos));
        let total = queue.permits.load(Relaxed).saturating_add(self.cost);
        let terms = rules.terms(account.terms, now);
        let ends_at = if terms.has_own_quota() { terms.until } else { u64::MAX };
        let served_at = account.usage.quota.earliest_for(total, ready_at).min(ends_at);
        let wait = Duration::from_nanos(served_at.saturating_sub(now)).max(LEAST_WAIT);
        Some(Decision::new(alone.limit(), 0, alone.reset_after()).denied(Some(wait)))
    }

    fn into_part(self) -> JobPart {
        let Self { limit, id, plan, cost, spends, .. } = self;
        // What an outage left owing must be counted first.
        drop(limit.write_back(id));
        let verb = if spends { Verb::Check(cost) } else { Verb::Peek(cost) };
        JobPart { rules: limit.rules(id, plan.as_ref()), limit, id, verb, seen: None }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}

/// The answer to [`check_all`].
#[derive(Debug)]
#[must_use = "a request is limited only if its decision is obeyed"]
#[non_exhaustive]
pub struct Outcome {
    /// The binding limit's decision. Of those that deny, that is the one with the longest wait. If
    /// all allow, it is the first charged one with the fewest permits left. It is a fallback if
    /// any limit's was.
    pub decision: Decision,
    /// The binding limit's position. `None` if there were no requests.
    pub binding: Option<usize>,
    /// If all allow, each request's receipt, by its position.
    pub receipts: Vec<Option<Receipt>>,
}

/// Charges all of `requests` or none, in one round trip.
///
/// On one server that is one script run. Across the nodes of a cluster each is charged by itself,
/// and the store undoes them if one is denied, so others may see a permit held for an instant. If
/// one is known to be exhausted, the rest are not asked.
///
/// ```no_run
/// use ratecore::{FixedWindow, Gcra};
/// use ratecore_redis::check_all;
///
/// # async fn serve(store: ratecore_redis::Store) -> Result<(), Box<dyn std::error::Error>> {
/// let daily = store.limiter("daily", FixedWindow::new("1000/day".parse()?)?);
/// let pace = store.limiter("pace", Gcra::new("10/s".parse()?, 10)?);
/// let outcome = check_all([daily.request("alice", 1), pace.request("alice", 1)]).await;
/// println!("limit {:?} says {:?}", outcome.binding, outcome.decision);
/// # Ok(())
/// # }
/// ```
pub fn check_all(
    requests: impl IntoIterator<Item = Request>,
) -> impl Future<Output = Outcome> + Send {
    charge_together(requests.into_iter().collect())
}

async fn charge_together(requests: Vec<Request>) -> Outcome {
    let (now, mut known) = (Instant::now(), Outcome::none());
    for (position, request) in requests.iter().enumerate() {
        request.known_denial(now).inspect(|&denial| known.offer(position, denial));
    }
    if known.binding.is_some() { known } else { ask(requests, now).await }
}

impl Outcome {
    fn none() -> Self {
        Self { decision: Decision::unlimited(), binding: None, receipts: Vec::new() }
    }

    fn offer(&mut self, position: usize, decision: Decision) {
        if self.binding.is_none() || decision.is_tighter_than(&self.decision) {
            (self.decision, self.binding) = (decision, Some(position));
        }
    }
}

async fn ask(requests: Vec<Request>, now: Instant) -> Outcome {
    let mut outcome = Outcome::none();
    let start = requests.iter().filter_map(|request| request.start).min().unwrap_or(now);
    let mut answers = Vec::new();
    let mut requests = requests.into_iter().peekable();
    // Requests of another store, which are rare, make a job of their own.
    while let Some(store) = requests.peek().map(|request| request.limit.store.clone()) {
        let same =
            iter::from_fn(|| requests.next_if(|it| Arc::ptr_eq(&it.limit.store.0, &store.0)));
        let (limits, parts): (Vec<_>, _) =
            same.map(|it| (Arc::clone(&it.limit), it.into_part())).unzip();
        let (job, answer) = Job::new(parts, start + store.0.settings.timeout);
        store.submit(job);
        answers.push((limits, answer));
    }
    let (mut limits, mut whole) = (Vec::new(), JobAnswer(Vec::new()));
    for (mut of_job, answer) in answers {
        if let Ok(mut answer) = answer.await {
            whole.0.append(&mut answer.0);
            limits.append(&mut of_job);
        }
    }

    let (mut is_fallback, mut uncharged) = (false, None);
    let answered = limits.into_iter().zip(whole.0.drain(..));
    for (position, (limit, (JobPart { id, verb, rules, .. }, effect))) in answered.enumerate() {
        let (decision, payment) = match effect {
            Ok(effect) => (
                effect.decision.unwrap_or(Decision::unlimited()),
                effect.admitted.map(Charged::Shared),
            ),
            Err(cause) => {
                let (decision, receipt) = limit.fall_back(id, rules, &verb, &cause);
                (decision, receipt.map(|receipt| Charged::Local(Box::new(receipt))))
            }
        };
        is_fallback |= decision.is_fallback();
        match verb {
            Verb::Peek(_) if decision.is_allowed() => {
                uncharged.get_or_insert((position, decision));
            }
            _ => outcome.offer(position, decision),
        }
        let Verb::Check(cost) = verb else {
            outcome.receipts.push(None);
            continue;
        };
        let payment = payment.unwrap_or(Charged::Nothing);
        outcome.receipts.push(Some(Receipt { limit, id, plan: rules.quota, cost, payment }));
    }
    if let Some((position, decision)) = uncharged.filter(|_| outcome.binding.is_none()) {
        outcome.offer(position, decision);
    }
    outcome.decision = outcome.decision.with_fallback(is_fallback);
    if !outcome.decision.is_allowed() {
        outcome.receipts.drain(..).flatten().for_each(|receipt| drop(receipt.refund()));
    }
    outcome
}
