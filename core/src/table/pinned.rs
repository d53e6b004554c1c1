//! Copies of the first few quotas that a table is given, which never change and so are read freely.
//!
//! Any other quota is loaded from its node word by word on each check, since the node may be reused.

use alloc::boxed::Box;

use spin::Once;

use super::Table;
use crate::Algorithm;
use crate::store::Node;

const PLACES: usize = 32;

/// Each holds a use of its node for good, so the node stands for that quota and no other.
pub(super) struct Pinned<A>([Once<Box<(Node, A)>>; PLACES]);

impl<A> Pinned<A> {
    pub(super) fn new() -> Self {
        Self([const { Once::new() }; PLACES])
    }

    #[inline(always)]
    pub(super) fn get(&self, node: Node) -> Option<&A> {
        let (pinned, quota) = &**self.0[node.quota_number() % PLACES].get()?;
        (*pinned == node).then_some(quota)
    }
}

impl<A: Algorithm> Table<A> {
    /// Pins a quota that has just been set, if its place is free.
    pub(crate) fn pin(&self, quota: &A) {
        // Nothing is pinned under loom, which cannot see into a `Once`. Its models cover the quota
        // nodes.
        if cfg!(ratecore_loom) {
            return;
        }
        let place = |node: Node| &self.pinned.0[node.quota_number() % PLACES];
        let is_free = |node| !place(node).is_completed();
        if let Some(node) = self.store.pin_quota(quota.id(), size_of::<(Node, A)>(), is_free) {
            place(node).call_once(|| Box::new((node, *quota)));
        }
    }
}
