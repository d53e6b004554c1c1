//! One verb on its way from a caller to the store's thread.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use crate::Error;
use crate::format::Id;
use crate::known::Amendment;
use crate::record::{Effect, Terms, Verb};

pub(crate) struct Call {
    /// What the names of the limit's keys start with.
    pub(crate) namespace: Arc<str>,
    pub(crate) id: Id,
    pub(crate) verb: Verb,
    /// In local time.
    pub(crate) terms: Terms,
    /// The caller waits no longer, so there is no use in sending it later.
    pub(crate) deadline: Instant,
    pub(crate) amendment: Option<Amendment>,
    pub(crate) reply: oneshot::Sender<Result<Effect, Error>>,
}

impl Call {
    pub(crate) fn answer(self, outcome: Result<Effect, Error>) {
        drop(self.amendment);
        // The caller may have stopped waiting.
        let _ = self.reply.send(outcome);
    }
}
