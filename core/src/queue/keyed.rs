//! The queues of a keyed limiter: one for each key that has waiters.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::task::Waker;

use super::Queue;
use crate::key::PackedKey;
use crate::sync::Mutex;

/// This lock may be taken while a key is frozen, so nothing that holds it may wait for a key.
pub(crate) struct Queues(Mutex<BTreeMap<PackedKey, Queue>>);

impl Queues {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Calls `change` on `key`'s queue, which is empty if the key has no waiters.
    pub(crate) fn with<R>(&self, key: &[u64], change: impl FnOnce(&mut Queue) -> R) -> R {
        let (key, mut queues) = (PackedKey::from_words(key), self.0.lock());
        let Some(queue) = queues.get_mut(&key) else {
            let mut queue = Queue::default();
            let result = change(&mut queue);
            if !queue.is_empty() {
                queues.insert(key, queue);
            }
            return result;
        };
        let result = change(queue);
        if queue.is_empty() {
            queues.remove(&key);
        }
        result
    }

    pub(crate) fn wake(&self, key: &[u64]) {
        self.with(key, Queue::wake_head).into_iter().for_each(Waker::wake);
    }

    pub(crate) fn wake_all(&self) {
        let wakers = Vec::from_iter(self.0.lock().values_mut().filter_map(Queue::wake_head));
        wakers.into_iter().for_each(Waker::wake);
    }
}
