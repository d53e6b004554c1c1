//! Verbs on their way from a caller to the store's thread, and the answer on its way back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::Error;
use crate::format::{Id, Stored};
use crate::known::Amendment;
use crate::rules::{Effect, KeyRules, Verb};

/// How long past its caller's deadline a change is tried again, when Redis says that it was not made.
pub(crate) const PERSISTENCE: Duration = Duration::from_secs(10);

/// A change takes two round trips, and one more each time that another change gets in between.
const MAX_ROUND_TRIPS: u8 = 32;

/// What a job needs from the limit that its keys belong to.
pub(crate) trait Owner: Send + Sync {
    /// What the names of its keys start with.
    fn namespace(&self) -> &str;

    /// Holds off local denials of the key until the result is dropped.
    fn begin_amendment(&self, id: Id) -> Amendment;

    /// Sends a change whose outcome nobody waits for.
    fn send(self: Arc<Self>, id: Id, rules: KeyRules, verb: Verb);
}

/// One verb for one key.
pub(crate) struct JobPart {
    pub(crate) limit: Arc<dyn Owner>,
    pub(crate) id: Id,
    pub(crate) verb: Verb,
    /// In local time.
    pub(crate) rules: KeyRules,
    /// The whole value, if the last round trip brought it.
    pub(crate) seen: Option<Box<Stored>>,
}

/// Parts that take effect together or not at all. Only checks and peeks come more than one at a time.
pub(crate) struct Job {
    pub(crate) parts: Vec<JobPart>,
    /// The caller is answered by then, whatever Redis does.
    pub(crate) deadline: Instant,
    /// `None` once it has been.
    reply: Option<oneshot::Sender<JobAnswer>>,
    amendment: Option<Amendment>,
    round_trips: u8,
    /// Whether it has been asked again because only its trailing time denied it.
    pub(crate) is_confirming: bool,
}

/// Each part of a job, with what came of it.
///
/// A check's caller may have hung up, or have decided alone because Redis was late. So whatever is
/// left in an answer when it is dropped was never admitted, and is refunded.
pub(crate) struct JobAnswer(pub(crate) Vec<(JobPart, Result<Effect, Error>)>);

impl JobPart {
    pub(crate) fn name(&self) -> String {
        format!("{}{}", self.limit.namespace(), self.id)
    }

    pub(crate) fn copy(&self) -> Self {
        Self { limit: Arc::clone(&self.limit), verb: self.verb.clone(), seen: None, ..*self }
    }
}

impl Job {
    pub(crate) fn new(
        parts: Vec<JobPart>,
        deadline: Instant,
    ) -> (Self, oneshot::Receiver<JobAnswer>) {
        let change = parts.first().filter(|part| !part.verb.is_question());
        let amendment = change.map(|part| part.limit.begin_amendment(part.id));
        let (reply, answer) = oneshot::channel();
        (
            Self {
                parts,
                deadline,
                reply: Some(reply),
                amendment,
                round_trips: 0,
                is_confirming: false,
            },
            answer,
        )
    }

    pub(crate) fn is_question(&self) -> bool {
        self.parts.iter().all(|part| part.verb.is_question())
    }

    /// The key that later jobs must leave alone until this one is answered.
    pub(crate) fn amended_key(&self) -> Option<Id> {
        self.parts
            .first()
            .filter(|part| part.verb.is_amendment() && !self.is_answered())
            .map(|part| part.id)
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.reply.is_none()
    }

    /// Gives a change the whole `timeout` for its next round trip. A question has it once in all.
    pub(crate) fn go_round_again(&mut self, timeout: Duration) {
        self.round_trips = self.round_trips.saturating_add(1);
        if !self.is_question() && !self.is_answered() && self.round_trips < MAX_ROUND_TRIPS {
            self.deadline = Instant::now() + timeout;
        }
    }

    /// Whether there is still a use in sending it. A question that nobody waits for goes on only to
    /// store a change of quota that it has come upon, and spends nothing.
    pub(crate) fn prepare_to_send(&mut self, now: Instant) -> bool {
        if self.is_question() && self.reply.as_ref().is_none_or(|reply| reply.is_closed()) {
            self.parts.retain(|part| part.seen.is_some());
            self.parts.iter_mut().for_each(|part| part.verb = Verb::Peek(0));
        }
        !self.parts.is_empty() && now < self.deadline + PERSISTENCE
    }

    /// Tells the caller that Redis has not answered. The job may go on.
    pub(crate) fn fail(&mut self, cause: &Error) {
        self.amendment = None;
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(JobAnswer(
                self.parts.iter().map(|it| (it.copy(), Err(cause.clone()))).collect(),
            ));
        }
    }

    pub(crate) fn finish(self, outcomes: impl IntoIterator<Item = Result<Effect, Error>>) {
        let answer = JobAnswer(self.parts.into_iter().zip(outcomes).collect());
        drop(self.amendment);
        if let Some(reply) = self.reply {
            let _ = reply.send(answer);
        }
    }

    pub(crate) fn forward(self, answer: JobAnswer) {
        if let Some(reply) = self.reply {
            let _ = reply.send(answer);
        }
    }
}

impl JobAnswer {
    /// Refunds its charges now, and keeps the decisions.
    pub(crate) fn undo(&mut self) {
        for (part, effect) in &mut self.0 {
            if let Some(admitted) = effect.as_mut().ok().and_then(|effect| effect.admitted.take()) {
                let refund = Verb::Refund(Box::new(admitted), u64::MAX);
                Arc::clone(&part.limit).send(part.id, part.rules, refund);
            }
        }
    }
}

impl Drop for JobAnswer {
    fn drop(&mut self) {
        self.undo();
    }
}
