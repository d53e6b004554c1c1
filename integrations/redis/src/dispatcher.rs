//! The store's thread. It gathers jobs into script calls, and sees each through to its end, whatever
//! becomes of its caller.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;
use tokio::time::{timeout, timeout_at};

use crate::Error;
use crate::batch::{Batch, MAX_PARTS};
use crate::format::Id;
use crate::job::{Job, JobAnswer};
use crate::known::Memory;
use crate::operand::Moment;
use crate::router::Router;
use crate::script::{MAX_LAG, ScriptCall};
use crate::settings::Settings;

/// The server's clock goes on while an injected one stands still.
const INJECTED_GRACE: Duration = Duration::from_secs(3_600);

/// Starting the script costs the server several times what one more job does. So while a call is
/// under way, jobs gather until it is answered, or they are this many, or this long has passed.
/// They do not if the server takes much longer than that to answer.
const ENOUGH: usize = 32;
const GATHER_FOR: Duration = Duration::from_millis(1);

pub(crate) struct Dispatcher {
    router: Rc<Router>,
    memory: Arc<Memory>,
    settings: Settings,
    last_round_trip: Cell<Duration>,
    calls_under_way: Cell<usize>,
    /// Told when that falls to zero.
    is_idle: Notify,
    /// For each key that is being amended, the jobs that came after the amendment.
    parked: RefCell<HashMap<Id, Vec<Job>>>,
}

impl Dispatcher {
    pub(crate) fn new(router: Rc<Router>, memory: Arc<Memory>, settings: Settings) -> Self {
        let (last_round_trip, calls_under_way, is_idle, parked) = Default::default();
        Self { router, memory, settings, last_round_trip, calls_under_way, is_idle, parked }
    }

    /// Returns when the store is gone. Each job holds on to it, so none is left then.
    pub(crate) async fn serve(self: Rc<Self>, mut inbox: UnboundedReceiver<Job>) {
        let (mut jobs, mut is_busy) = (Vec::new(), false);
        while inbox.recv_many(&mut jobs, MAX_PARTS).await != 0 {
            let is_near = self.last_round_trip.get() < 2 * GATHER_FOR;
            if self.calls_under_way.get() != 0 && is_near && jobs.len() < ENOUGH {
                // Not listening to the inbox meanwhile spares callers waking this thread.
                let _ = timeout(GATHER_FOR, self.is_idle.notified()).await;
            } else if is_busy {
                // Where cores are short, this lets the other callers of the last reply catch up.
                std::thread::yield_now();
            }
            jobs.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(MAX_PARTS));
            is_busy = jobs.len() > 1;
            self.accept(jobs.drain(..));
        }
    }

    /// Sends new jobs, except those that must wait for an amendment.
    fn accept(self: &Rc<Self>, jobs: impl Iterator<Item = Job>) {
        let mut ready = Vec::new();
        for job in jobs {
            let mut parked = self.parked.borrow_mut();
            let amended = job.parts.iter().map(|part| part.id).find(|id| parked.contains_key(id));
            match amended.and_then(|id| parked.get_mut(&id)) {
                Some(waiting) => waiting.push(job),
                None => {
                    parked.extend(job.amended_key().map(|id| (id, Vec::new())));
                    ready.push(job);
                }
            }
        }
        self.send(ready);
    }

    fn send(self: &Rc<Self>, jobs: Vec<Job>) {
        let (now, takes_many_keys) = (Instant::now(), self.router.takes_many_keys());
        let (mut batches, mut released) = (Vec::<(Option<Id>, usize, Batch)>::new(), Vec::new());
        for mut job in jobs {
            let amended = job.amended_key();
            if now >= job.deadline {
                job.fail(&Error::timed_out());
                released.extend(amended);
            }
            if !job.prepare_to_send(now) {
                continue;
            }
            let key = Some(job.parts[0].id).filter(|_| !takes_many_keys);
            if job.parts.len() > MAX_PARTS
                || job.parts.iter().any(|part| key.is_some_and(|key| key != part.id))
            {
                spawn_local(Rc::clone(self).send_apart(job));
                continue;
            }
            let last = batches.iter().rposition(|&(other, ..)| other == key);
            let index = last
                .filter(|&it| batches[it].1 + job.parts.len() <= MAX_PARTS)
                .unwrap_or_else(|| {
                    batches.push((key, 0, self.new_batch(&job)));
                    batches.len() - 1
                });
            batches[index].1 += job.parts.len();
            batches[index].2.add(job, &self.memory);
        }
        for (.., batch) in batches {
            self.calls_under_way.update(|calls| calls + 1);
            spawn_local(Rc::clone(self).call(batch));
        }
        self.release(released);
    }

    fn new_batch(&self, first: &Job) -> Batch {
        let Settings { timeline, timeout, .. } = &self.settings;
        let offset = self.router.owner(&first.parts[0].name()).offset();
        let now = offset.shift(timeline.now());
        let (at, grace) =
            if timeline.is_injected() { (None, INJECTED_GRACE) } else { (Some(now), MAX_LAG) };
        Batch::new(ScriptCall::new(at, *timeout), Moment { now, grace }, offset)
    }

    async fn call(self: Rc<Self>, mut batch: Batch) {
        batch.seal();
        let call = std::mem::replace(&mut batch.call, ScriptCall::new(None, Duration::ZERO));
        let (sent, mut exchange) = (Instant::now(), pin!(self.router.run(&call)));
        // A caller is answered on time, but a late reply still says what must be undone.
        let outcome = loop {
            let deadlines = batch.jobs().filter(|job| !job.is_answered()).map(|job| job.deadline);
            let Some(deadline) = deadlines.min() else { break exchange.await };
            if let Ok(outcome) = timeout_at(deadline.into(), &mut exchange).await {
                break outcome;
            }
            self.fail(
                batch.jobs().filter(|job| job.deadline <= Instant::now()),
                &Error::timed_out(),
            );
        };
        self.last_round_trip.set(sent.elapsed());
        self.calls_under_way.update(|calls| calls - 1);
        if self.calls_under_way.get() == 0 {
            self.is_idle.notify_waiters();
        }

        let mut amended = Vec::from_iter(batch.jobs().filter_map(|job| job.amended_key()));
        let mut again = Vec::new();
        match outcome {
            // The script may have run, so nothing is sent a second time.
            Err(cause) => batch.jobs().for_each(|job| job.fail(&cause)),
            Ok(reply) if reply.is_untimely() => again.extend(batch.into_jobs()),
            Ok(reply) => {
                let ran_at = self.settings.timeline.end_of_micro(reply.unix_micros);
                batch.settle((reply, ran_at), &self.memory, |mut job| {
                    job.go_round_again(self.settings.timeout);
                    again.push(job);
                });
            }
        }
        amended.retain(|&id| !again.iter().any(|job| job.amended_key() == Some(id)));
        self.send(again);
        self.release(amended);
    }

    fn fail<'a>(self: &Rc<Self>, jobs: impl Iterator<Item = &'a mut Job>, cause: &Error) {
        let amended = jobs.filter_map(|job| (job.amended_key(), job.fail(cause)).0);
        self.release(Vec::from_iter(amended));
    }

    /// Lets the jobs go that waited for amendments of these keys.
    fn release(self: &Rc<Self>, keys: impl IntoIterator<Item = Id>) {
        for key in keys {
            let waiting = self.parked.borrow_mut().remove(&key);
            self.accept(waiting.into_iter().flatten());
        }
    }

    /// Charges parts that may be on different servers one by one, and undoes them all if one is denied.
    async fn send_apart(self: Rc<Self>, mut job: Job) {
        let mut parts = Vec::from_iter(std::mem::take(&mut job.parts).into_iter().enumerate());
        let (mut jobs, mut pending) = (Vec::new(), Vec::new());
        // Those for one key stay together, so that their costs add up.
        while let Some(id) = parts.first().map(|(_, part)| part.id) {
            let same_key = parts.extract_if(.., |(_, part)| part.id == id).take(MAX_PARTS);
            let (positions, same_key): (Vec<_>, _) = same_key.unzip();
            let (job, answer) = Job::new(same_key, job.deadline);
            jobs.push(job);
            pending.push((positions, answer));
        }
        self.send(jobs);
        let mut outcomes = Vec::new();
        for (positions, answer) in pending {
            if let Ok(mut answer) = answer.await {
                outcomes.extend(positions.into_iter().zip(answer.0.drain(..)));
            }
        }
        outcomes.sort_by_key(|&(position, _)| position);
        let mut answer = JobAnswer(outcomes.into_iter().map(|(_, outcome)| outcome).collect());
        let decisions = answer.0.iter().filter_map(|(_, effect)| effect.as_ref().ok()?.decision);
        if decisions.into_iter().any(|decision| !decision.is_allowed()) {
            answer.undo();
        }
        job.forward(answer);
    }
}
