//! The waiters of one limit in this instance, by key.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::format::Id;

#[derive(Default)]
pub(crate) struct WaitQueues {
    pub(crate) by_key: Mutex<HashMap<Id, Arc<WaitQueue>>>,
    /// Spares checks that lock while nobody waits.
    pub(crate) len: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    /// It is fair, so it keeps the order. It guards a guess at how many other instances wait.
    pub(crate) turn: tokio::sync::Mutex<f64>,
    pub(crate) waiters: AtomicUsize,
    pub(crate) permits: AtomicU64,
    pub(crate) changed: Notify,
}

impl WaitQueues {
    pub(crate) fn get(&self, id: Id) -> Option<Arc<WaitQueue>> {
        (self.len.load(Relaxed) != 0).then(|| self.by_key.lock().get(&id).cloned())?
    }

    pub(crate) fn wake(&self, id: Id) {
        self.get(id).inspect(|queue| queue.changed.notify_one());
    }

    pub(crate) fn wake_all(&self) {
        self.by_key.lock().values().for_each(|queue| queue.changed.notify_one());
    }
}
