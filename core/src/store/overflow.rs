//! What a shard remembers of usage that it has no room to keep by key.
//!
//! All of it errs towards denying, and none of it belongs to one quota, so keys under any plan can
//! share it.

use core::time::Duration;

use crate::{Algorithm, AnyAlgorithm, Decision, Nanos};

const CELLS: usize = if cfg!(ratecore_loom) { 1 } else { 8 };

/// At most `permits` are in use, and none from `until` on.
#[derive(Clone, Copy, Default)]
pub(super) struct Hold {
    pub(super) permits: u64,
    pub(super) until: Nanos,
}

impl Hold {
    pub(super) fn in_use(self, now: Nanos) -> u64 {
        if now < self.until { self.permits } else { 0 }
    }

    /// A hold that stands for either of the two.
    pub(super) fn covering(self, other: Self, now: Nanos) -> Self {
        let permits = self.in_use(now).max(other.in_use(now));
        Self { permits, until: self.until.max(other.until) }
    }
}

/// One quota between all of the keys that fall on it.
///
/// Each admission extends the newer hold. That takes the older one's place as soon as it has ended,
/// so steady traffic does not keep permits held for ever.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    older: Hold,
    newer: Hold,
}

impl Cell {
    pub(super) fn in_use(&self, now: Nanos) -> u64 {
        self.older.in_use(now).saturating_add(self.newer.in_use(now))
    }

    /// The decision for a request under `quota`. It spends nothing.
    pub(super) fn consult(&self, quota: &AnyAlgorithm, now: Nanos, cost: u64) -> Decision {
        let limit = quota.limit();
        let left = |at| limit.saturating_sub(self.in_use(at));
        let from_now = |at: Nanos| Duration::from_nanos(at.saturating_sub(now));
        let ends = [self.older.until.min(self.newer.until), self.older.until.max(self.newer.until)];
        if cost != 0 && cost <= left(now) {
            let full_at = ends[1].max(quota.refilled_at(now));
            return Decision::new(limit, left(now) - cost, from_now(full_at)).with_overflow(true);
        }
        let standing = Decision::new(limit, left(now), from_now(ends[1])).with_overflow(true);
        let retry_at = ends.into_iter().find(|&end| cost <= left(end));
        if cost == 0 { standing } else { standing.denied(retry_at.map(from_now)) }
    }

    pub(super) fn add(&mut self, hold: Hold, now: Nanos) {
        if self.older.until <= now {
            self.older = core::mem::take(&mut self.newer);
        }
        self.newer = Hold {
            permits: self.newer.in_use(now).saturating_add(hold.permits),
            until: self.newer.until.max(hold.until),
        };
    }

    /// Makes it stand for a key that has `hold` in use, as well as for those that it did.
    pub(super) fn cover(&mut self, hold: Hold, now: Nanos) {
        self.newer = self.newer.covering(hold, now);
    }
}

#[derive(Clone, Default)]
#[repr(C)]
pub(super) struct Overflow {
    /// No cell holds anything from then on. Until it is set, new keys skip the cells' cache lines.
    pub(super) until: Nanos,
    /// Usage that a change of the shard's quota had no room to set aside.
    lost: Hold,
    /// The id of the quota that it was under, or `None` if there were several.
    lost_under: Option<u64>,
    cells: [Cell; CELLS],
}

impl Overflow {
    pub(super) fn cell(&self, hash: u64) -> &Cell {
        &self.cells[Self::index(hash)]
    }

    /// The cell for `hash`, which is about to hold something until `until`.
    pub(super) fn cell_mut(&mut self, hash: u64, until: Nanos) -> &mut Cell {
        self.until = self.until.max(until);
        &mut self.cells[Self::index(hash)]
    }

    pub(super) fn lose(&mut self, hold: Hold, quota_id: Option<u64>, now: Nanos) {
        let is_only = self.lost.in_use(now) == 0 || self.lost_under == quota_id;
        self.lost_under = quota_id.filter(|_| is_only);
        self.lost = self.lost.covering(hold, now);
    }

    /// The permits that any key may have had in use under `quota`, to which the shard is returning.
    /// Keys without a slot will find them in their cells.
    pub(super) fn recall(&mut self, quota: &AnyAlgorithm, now: Nanos) -> u64 {
        if self.lost.in_use(now) == 0 || self.lost_under.is_some_and(|id| id != quota.id()) {
            return 0;
        }
        self.until = self.until.max(self.lost.until);
        self.cells.iter_mut().for_each(|cell| cell.cover(self.lost, now));
        self.lost.permits
    }

    /// Takes on the keys of a shard that is merging into this one.
    pub(super) fn merge(&mut self, other: &Self, now: Nanos) {
        self.until = self.until.max(other.until);
        if other.lost.in_use(now) != 0 {
            self.lose(other.lost, other.lost_under, now);
        }
        for (cell, other) in self.cells.iter_mut().zip(&other.cells) {
            cell.older = cell.older.covering(other.older, now);
            cell.cover(other.newer, now);
        }
    }

    #[allow(clippy::modulo_one, reason = "under loom there is one cell")]
    fn index(hash: u64) -> usize {
        (hash >> 40) as usize % CELLS
    }
}
