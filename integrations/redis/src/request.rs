//! A cost for one key of one limiter: alone, or together with others.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use ratecore::{AnyAlgorithm, Decision};

use crate::Receipt;
use crate::format::Id;
use crate::job::{Answer, Job, Part};
use crate::limit::Limit;
use crate::receipt::Payment;
use crate::rules::Verb;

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

    fn into_part(self) -> Part {
        let Self { limit, id, plan, cost, spends, .. } = self;
        // What an outage left owing must be counted first.
        drop(limit.write_back(id));
        let verb = if spends { Verb::Check(cost) } else { Verb::Peek(cost) };
        Part { rules: limit.rules(id, plan.as_ref()), limit, id, verb, seen: None }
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
    let mut parts =
        Vec::from_iter(requests.into_iter().map(Request::into_part)).into_iter().peekable();
    // Requests of another store, which are rare, make a job of their own.
    while let Some(store) = parts.peek().map(|part| part.limit.store.clone()) {
        let same =
            std::iter::from_fn(|| parts.next_if(|part| Arc::ptr_eq(&part.limit.store.0, &store.0)));
        let (job, answer) = Job::new(same.collect(), start + store.0.settings.timeout);
        store.submit(job);
        answers.push(answer);
    }
    let mut whole = Answer(Vec::new());
    for answer in answers {
        if let Ok(mut answer) = answer.await {
            whole.0.append(&mut answer.0);
        }
    }

    let (mut is_fallback, mut uncharged) = (false, None);
    for (position, (Part { limit, id, verb, rules, .. }, effect)) in whole.0.drain(..).enumerate() {
        let (decision, payment) = match effect {
            Ok(effect) => (
                effect.decision.unwrap_or(Decision::unlimited()),
                effect.claim.map(Payment::Shared),
            ),
            Err(cause) => {
                let (decision, receipt) = limit.fall_back(id, rules, &verb, &cause);
                (decision, receipt.map(|receipt| Payment::Local(Box::new(receipt))))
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
        let payment = payment.unwrap_or(Payment::Nothing);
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
