//! Quotas that shards and records share, readable without a lock.
//!
//! Each is a node with the quota's words and then a count of its users. A node is reused only after
//! its last user has gone, so whatever vouches for the user afterwards vouches for the words too.

use alloc::collections::BTreeMap;

use ratecore_algorithms::QUOTA_WORDS;

use super::pool::Priority;
use super::slabs::Size;
use super::{Node, Store};
use crate::sync::{Acquire, Mutex, Relaxed, Release};
use crate::{Algorithm, AnyAlgorithm};

const SIZE: Size = Size::pinned(QUOTA_WORDS + 1);
const USERS: usize = QUOTA_WORDS;

/// The most that the map takes for each quota, and for its first.
const BYTES_EACH: usize = 48;
const BYTES_FOR_FIRST: usize = 160;

/// The nodes by their quota's id. Its lock also guards the counts.
pub(super) struct SharedQuotas(Mutex<BTreeMap<u64, Node>>);

impl SharedQuotas {
    pub(super) fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

impl Node {
    /// Differs between quotas that are in one slab.
    #[inline(always)]
    pub(crate) fn quota_number(self) -> usize {
        (Self::to_word(Some(self)) / 4 + Self::to_word(Some(self)) / 128) as usize
    }
}

impl Store {
    /// The quota in `node`. It is usable only if `node` turns out to have had a user throughout.
    #[inline(always)]
    pub(crate) fn quota_in<A: Algorithm>(&self, node: Node) -> Option<A> {
        let words = self.pool.try_words(node)?.first_chunk::<QUOTA_WORDS>()?;
        Some(A::from_words(words.each_ref().map(|word| word.load(Acquire))))
    }

    /// As for [`quota_in`](Self::quota_in), but the id alone.
    #[inline(always)]
    pub(crate) fn quota_id_in(&self, node: Node) -> Option<u64> {
        Some(self.pool.try_words(node)?.first()?.load(Acquire))
    }

    /// The quota that a shard's or a record's link names, while that cannot change.
    pub(super) fn quota(&self, node: Option<Node>) -> AnyAlgorithm {
        self.wall.anchored(node.and_then(|node| self.quota_in(node)).unwrap_or(self.first))
    }

    /// A node with `quota` in it, of which the caller is now a user.
    pub(super) fn share_quota(&self, quota: &AnyAlgorithm, priority: Priority) -> Option<Node> {
        let mut nodes = self.quotas.0.lock();
        if let Some(&node) = nodes.get(&quota.id()) {
            self.count_users(node, 1);
            return Some(node);
        }
        let node = self.pool.take_node(SIZE, priority)?;
        let words = self.pool.words(node);
        words[USERS].store(1, Release);
        // Written in the reverse of the order of reading, so loom has 16 torn reads to explore, not
        // 2^15.
        for (stored, word) in words.iter().zip(quota.to_words()).rev() {
            stored.store(word, Release);
        }
        // Without room in the map the node serves all the same, but others will not find it.
        let bytes = if nodes.is_empty() { BYTES_FOR_FIRST } else { BYTES_EACH };
        self.pool.stock.lock().pay(bytes, || Some(nodes.insert(quota.id(), node)));
        Some(node)
    }

    /// Uses the node of the quota with this id for good, if there is one that `is_wanted` and the
    /// budget has `bytes` more.
    pub(crate) fn pin_quota(
        &self,
        id: u64,
        bytes: usize,
        is_wanted: impl FnOnce(Node) -> bool,
    ) -> Option<Node> {
        let nodes = self.quotas.0.lock();
        let node = *nodes.get(&id)?;
        is_wanted(node).then(|| self.pool.stock.lock().pay(bytes, || Some(())))??;
        self.count_users(node, 1);
        Some(node)
    }

    /// Adds a user to a node that has one.
    pub(super) fn retain_quota(&self, node: Option<Node>) {
        if let Some(node) = node {
            let _nodes = self.quotas.0.lock();
            self.count_users(node, 1);
        }
    }

    pub(super) fn release_quota(&self, node: Option<Node>) {
        let Some(node) = node else { return };
        let mut nodes = self.quotas.0.lock();
        if self.count_users(node, -1) != 0 {
            return;
        }
        let id = self.pool.words(node)[0].load(Relaxed);
        if nodes.get(&id) == Some(&node) {
            nodes.remove(&id);
            let bytes = if nodes.is_empty() { BYTES_FOR_FIRST } else { BYTES_EACH };
            self.pool.stock.lock().repay(bytes);
            if nodes.is_empty() {
                // An emptied `BTreeMap` keeps its root node allocated, and a new one has none.
                *nodes = BTreeMap::new();
            }
        }
        self.pool.free_node(node);
    }

    fn count_users(&self, node: Node, change: i64) -> u64 {
        let count = &self.pool.words(node)[USERS];
        let users = count.load(Relaxed).wrapping_add_signed(change);
        count.store(users, Release);
        users
    }
}
