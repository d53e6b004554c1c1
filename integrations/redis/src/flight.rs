//! The store's thread. It has at most one command in flight for each key, and calls that arrive
//! meanwhile share the next.

use std::borrow::Cow;
use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use ratecore::Nanos;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::Error;
use crate::call::Call;
use crate::convoy::Convoys;
use crate::format::{self, Id};
use crate::known::{Known, Memory};
use crate::record::{Effect, Record};
use crate::router::Router;
use crate::script::{MAX_LAG, Refusal, Swap};
use crate::timeline::{Lead, Timeline};

/// The server's clock goes on while an injected one stands still.
const INJECTED_GRACE: Duration = Duration::from_secs(3_600);
/// After this many refusals and this long, a writer asks the others to stand back. Among near
/// instances, taking turns by chance is quicker.
const PATIENCE: (u32, Duration) = (3, Duration::from_millis(5));
const STAND_BACK: Duration = Duration::from_millis(1);

pub(crate) struct Dispatcher {
    router: Rc<Router>,
    memory: Arc<Memory>,
    timeline: Timeline,
    convoys: Convoys,
    /// For each key with a command in flight, the calls that wait for the next.
    waiting: RefCell<HashMap<Id, Vec<Call>>>,
}

impl Dispatcher {
    pub(crate) fn new(router: Rc<Router>, memory: Arc<Memory>, timeline: Timeline) -> Self {
        let (convoys, waiting) = (Convoys::new(Rc::clone(&router)), RefCell::default());
        Self { router, memory, timeline, convoys, waiting }
    }

    /// Returns when the store is gone and every call is answered.
    pub(crate) async fn serve(self: Rc<Self>, mut calls: UnboundedReceiver<Call>) {
        while let Some(call) = calls.recv().await {
            match self.waiting.borrow_mut().entry(call.id) {
                Entry::Occupied(mut queue) => queue.get_mut().push(call),
                Entry::Vacant(vacancy) => {
                    let key = format!("{}{}", call.namespace, call.id).into();
                    let flight = Flight { dispatcher: Rc::clone(&self), id: call.id, key };
                    vacancy.insert(vec![call]);
                    spawn_local(flight.run());
                }
            }
        }
        while !self.waiting.borrow().is_empty() {
            sleep(STAND_BACK).await;
        }
    }
}

struct Flight {
    dispatcher: Rc<Dispatcher>,
    id: Id,
    key: Rc<str>,
}

/// What a batch of calls does to a record at one time.
struct Plan<'a> {
    at: Nanos,
    effects: Vec<Effect>,
    record: Cow<'a, Record>,
}

impl Plan<'_> {
    fn writes(&self) -> bool {
        self.effects.iter().any(|effect| effect.has_changed)
    }
}

impl Flight {
    async fn run(self) {
        while let Some(mut batch) = self.next_batch() {
            match self.settle(&mut batch).await {
                Ok(effects) => {
                    batch.into_iter().zip(effects).for_each(|(call, done)| call.answer(Ok(done)));
                }
                Err(error) => batch.into_iter().for_each(|call| call.answer(Err(error.clone()))),
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<Call>> {
        let mut waiting = self.dispatcher.waiting.borrow_mut();
        waiting.get_mut(&self.id).filter(|queue| !queue.is_empty()).map(mem::take)
    }

    /// Applies `batch` to the state that Redis has, less the calls whose time runs out first.
    ///
    /// It starts from a guess. Each refusal brings the real state and time, and the calls are
    /// applied afresh. After any other failure, the write may have landed, so it is never repeated.
    async fn settle(&self, batch: &mut Vec<Call>) -> Result<Vec<Effect>, Error> {
        let Dispatcher { router, memory, convoys, .. } = &*self.dispatcher;
        let (mut lead, mut known) = (router.owner(&self.key).lead(), memory.last_seen(self.id));
        let (mut losses, mut is_confirmed) = (0, false);
        let (absent, start) = (Record::default(), Instant::now());
        loop {
            let confirmed = Instant::now();
            batch.retain(|call| confirmed < call.deadline);
            let plan = self.plan(known.as_ref().map_or(&absent, |it| &it.record), batch, lead);
            let Some(first) = batch.first().filter(|_| plan.writes() || !is_confirmed) else {
                return Ok(plan.effects);
            };

            let terms = first.terms.shifted(lead);
            let expected = known.as_ref().and_then(|known| known.checksum);
            let encode = || format::encode(&plan.record).ok_or_else(|| self.unreadable());
            let (checksum, value) = plan.writes().then(encode).transpose()?.unzip();
            let is_idle = |known: &Known| known.record.idle_at(&terms, plan.at) <= plan.at;
            let swap = Swap {
                key: Rc::clone(&self.key),
                expected,
                accepts_absence: value.is_some() && known.as_deref().is_some_and(is_idle),
                insists: losses >= PATIENCE.0 && start.elapsed() >= PATIENCE.1,
                at: Some(plan.at).filter(|_| !self.dispatcher.timeline.is_injected()),
                value,
                lifetime: self.lifetime(plan.record.idle_at(&terms, plan.at), plan.at),
            };
            let refusal;
            (refusal, lead) = convoys.swap(swap).await?;

            let Some(Refusal { is_held, value }) = refusal else {
                let (record, checksum) = (plan.record.into_owned(), checksum.or(expected));
                memory.remember(self.id, Arc::new(Known { record, checksum, lead, confirmed }));
                return Ok(plan.effects);
            };
            let stored = value.map(|value| format::decode(&value).ok_or_else(|| self.unreadable()));
            let (checksum, record) = stored.transpose()?.unzip();
            let record = record.unwrap_or_default();
            let current = known.insert(Arc::new(Known { record, checksum, lead, confirmed }));
            memory.remember(self.id, Arc::clone(current));
            if is_held {
                sleep(STAND_BACK).await;
            } else {
                losses += 1;
            }
            is_confirmed = true;
        }
    }

    fn plan<'a>(&self, record: &'a Record, batch: &[Call], lead: Lead) -> Plan<'a> {
        let (at, mut record) = (lead.shift(self.dispatcher.timeline.now()), Cow::Borrowed(record));
        let apply =
            |call: &Call| Record::apply(&mut record, call.verb, &call.terms.shifted(lead), at);
        Plan { at, effects: batch.iter().map(apply).collect(), record }
    }

    fn lifetime(&self, idle_at: Nanos, now: Nanos) -> Option<Duration> {
        let grace = if self.dispatcher.timeline.is_injected() { INJECTED_GRACE } else { MAX_LAG };
        (idle_at != Nanos::MAX).then(|| Duration::from_nanos(idle_at.saturating_sub(now)) + grace)
    }

    fn unreadable(&self) -> Error {
        Error::Unavailable(format!("{} holds a value that ratecore did not write", self.key))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.dispatcher.waiting.borrow_mut().remove(&self.id);
    }
}
