//! A cost for one key of one limiter: alone, or together with others.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratecore::Decision;

use crate::format::Id;
use crate::limiter::Limit;
use crate::record::Verb;
use crate::tally::Charge;

/// A cost for one key of one limiter. It borrows nothing, and nothing happens until it is used.
#[must_use = "a request does nothing until it is used"]
pub struct Request {
    limit: Arc<Limit>,
    id: Id,
    cost: u64,
    spends: bool,
    start: Option<Instant>,
}

impl Request {
    pub(crate) fn new(limit: Arc<Limit>, id: Id, cost: u64) -> Self {
        Self { limit, id, cost, spends: true, start: None }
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

    /// Checks, and gives a receipt if that spent anything.
    pub async fn check_refundable(self) -> (Decision, Option<Receipt>) {
        let now = Instant::now();
        match self.known_denial(now) {
            Some(denial) => (denial, None),
            None => self.send(now).await,
        }
    }

    fn known_denial(&self, now: Instant) -> Option<Decision> {
        self.limit.known_denial(self.id, self.cost, now)
    }

    /// Sends it at once.
    fn send(self, now: Instant) -> impl Future<Output = (Decision, Option<Receipt>)> + Send {
        let Self { limit, id, cost, spends, start } = self;
        let verb = if spends { Verb::Check(cost) } else { Verb::Peek(cost) };
        let answer = limit.submit(id, verb, start.unwrap_or(now));
        async move {
            let (decision, payment) = match answer.await {
                Ok(effect) => (
                    effect.decision.unwrap_or_else(Decision::unlimited),
                    effect.charge.map(Payment::Shared),
                ),
                Err(cause) => {
                    let (decision, receipt) = limit.fall_back((id, cost, spends), &cause);
                    (decision, receipt.map(Box::new).map(Payment::Local))
                }
            };
            (decision, payment.map(|payment| Receipt { limit, id, payment }))
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}

/// The right to refund one admission, once. Dropping it keeps the permits spent.
pub struct Receipt {
    limit: Arc<Limit>,
    id: Id,
    payment: Payment,
}

enum Payment {
    Shared(Charge),
    Local(Box<ratecore::Receipt>),
}

impl Receipt {
    /// Gives back what time has not yet restored of the admission. That starts at once, and the
    /// future says whether anything is known to have come back.
    ///
    /// It never creates permits. It gives nothing after a reset or a change of quota, and it is
    /// not tried again if Redis does not answer.
    pub fn refund(self) -> impl Future<Output = bool> + Send {
        let Self { limit, id, payment } = self;
        let (answer, is_back) = match payment {
            Payment::Shared(charge) => {
                (Some(limit.submit(id, Verb::Refund(charge), Instant::now())), false)
            }
            Payment::Local(receipt) => (None, limit.fallback.refund(*receipt)),
        };
        async move {
            let Some(answer) = answer else { return is_back };
            answer.await.is_ok_and(|effect| effect.has_changed)
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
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

/// Charges all of `requests`, or gives back those that it charged.
///
/// They are sent together and share one timeout, but each is charged by itself, so others may see
/// a permit held for an instant. If one is known to be exhausted, the rest are not asked.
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
    let now = Instant::now();
    let known = requests.iter().enumerate();
    let denials = known.filter_map(|(index, request)| Some((index, request.known_denial(now)?)));
    if let Some((index, decision)) = denials.min_by_key(|(_, denial)| rank(denial, true)) {
        return Outcome { decision, binding: Some(index), receipts: Vec::new() };
    }

    let sent: Vec<_> = requests.into_iter().map(|it| (it.spends, it.send(now))).collect();
    let (mut decisions, mut receipts) = (Vec::new(), Vec::new());
    for (spends, answer) in sent {
        let (decision, receipt) = answer.await;
        decisions.push((decision, spends));
        receipts.push(receipt);
    }
    let ranked = decisions.iter().enumerate().min_by_key(|(_, (it, spends))| rank(it, *spends));
    let (binding, decision) = ranked.map(|(index, (decision, _))| (index, *decision)).unzip();
    let is_fallback = decisions.iter().any(|(decision, _)| decision.is_fallback());
    let decision = decision.unwrap_or_else(Decision::unlimited).with_fallback(is_fallback);
    if !decision.is_allowed() {
        receipts.drain(..).flatten().for_each(|receipt| drop(receipt.refund()));
    }
    Outcome { decision, binding, receipts }
}

/// The least binds.
fn rank(decision: &Decision, spends: bool) -> impl Ord + use<> {
    let wait = decision.denial().map(|_| decision.retry_after().unwrap_or(Duration::MAX));
    let remaining = if decision.is_allowed() { decision.remaining() } else { 0 };
    (Reverse(wait), !spends, remaining)
}
