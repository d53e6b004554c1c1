//! Where a keyed limiter keeps its keys. Nothing here depends on its types.
//!
//! For each key width there is a directory of small shards, which split as they fill and merge as
//! they empty. A key's slot holds its state, or else points to a record with more than that.
//!
//! | Module | Job |
//! |---|---|
//! | [`pool`], [`slabs`] | The memory: blocks for shards, cut into nodes for everything else |
//! | [`shard`], [`writer`] | Reading a shard without a lock, and changing one under its lock |
//! | [`log`], [`record`], [`quotas`] | What is kept in nodes |
//! | [`accounts`], [`verbs`] | Loading a key's whole account, to apply a verb to it |
//! | [`newcomers`], [`overflow`] | Keys that have no slot yet, or for which there is no room |
//! | [`rebuild`], [`chores`], [`tidy`] | Dropping idle keys, splitting and merging, and when to |
//! | [`set_quota`], [`stats`], `saving` | Passes over every shard |

mod accounts;
mod bit_set;
mod chores;
mod hashing;
mod log;
mod newcomers;
mod overflow;
mod pool;
mod quotas;
mod rebuild;
mod record;
#[cfg(feature = "std")]
mod saving;
mod set_quota;
mod shard;
mod slabs;
mod stats;
mod tidy;
mod verbs;
mod writer;

use core::fmt;
use core::sync::atomic::AtomicUsize;

use self::hashing::Secrets;
pub(crate) use self::log::Log;
use self::pool::Pool;
use self::quotas::SharedQuotas;
#[cfg(feature = "std")]
pub(crate) use self::record::LoadedAccount;
pub(crate) use self::record::{Record, side_words};
pub(crate) use self::shard::{Head, Layout, Shard, Slot};
pub(crate) use self::slabs::Node;
pub use self::stats::Stats;
use self::tidy::Tidier;
pub(crate) use self::verbs::PartToRefund;
use self::writer::Writer;
use crate::clock::Wall;
use crate::key::{DigestKey, WIDTHS};
use crate::queue::Queues;
use crate::sync::{AtomicU64, Mutex, Relaxed};
use crate::{Algorithm, AnyAlgorithm, Nanos, Options};

/// Why a quota or an override could not be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoRoom {
    /// The limiter's memory budget is spent, or the allocator failed.
    Memory,
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the limiter's memory budget has no room for this change")
    }
}

impl core::error::Error for NoRoom {}

/// A packed key and its hash.
#[derive(Clone, Copy)]
pub(crate) struct Hashed<'a> {
    pub(crate) words: &'a [u64],
    pub(crate) hash: u64,
}

/// Gives the limiter's time, read after all earlier loads.
pub(crate) type Now<'a> = &'a dyn Fn() -> Nanos;

pub(crate) struct Store {
    secrets: Secrets,
    pool: Pool,
    /// The quota that the limiter was built with. A shard under it needs no shared copy.
    first: AnyAlgorithm,
    quotas: SharedQuotas,
    pub(crate) queues: Queues,
    pub(crate) wall: Wall,
    tidier: Mutex<Tidier>,
    /// When memory was last looked for in vain.
    fruitless_at: AtomicU64,
    /// Held by `set_quota`, so that changes come one at a time.
    changing_quota: Mutex<()>,
    /// How often all receipts were voided, because there was no room to void one key's alone.
    voidings: AtomicU64,
    overflow_decisions: AtomicU64,
    /// Numbers the records, to give each its own mask. It orders nothing, so it is not loom's.
    records_made: AtomicUsize,
}

impl Store {
    pub(crate) fn new(first: AnyAlgorithm, options: &Options, wall: Wall) -> Self {
        let store = Self {
            secrets: Secrets::new(&options.seed),
            pool: Pool::new(options.budget),
            first,
            quotas: SharedQuotas::new(),
            queues: Queues::new(),
            wall,
            tidier: Mutex::new(Tidier::default()),
            fruitless_at: AtomicU64::new(tidy::NO_TIME),
            changing_quota: Mutex::new(()),
            voidings: AtomicU64::new(0),
            overflow_decisions: AtomicU64::new(0),
            records_made: AtomicUsize::new(0),
        };
        store.lock(WIDTHS[0], 0).set_quota(None, first.id());
        store
    }

    #[inline(always)]
    pub(crate) fn digest_key(&self) -> &DigestKey {
        &self.secrets.digest_key
    }

    #[inline(always)]
    pub(crate) fn hashed<'a>(&self, words: &'a [u64]) -> Hashed<'a> {
        Hashed { words, hash: self.secrets.hash(words) }
    }

    #[inline(always)]
    pub(crate) fn voidings(&self) -> u64 {
        self.voidings.load(Relaxed)
    }

    #[cfg(feature = "std")]
    pub(crate) fn budget(&self) -> usize {
        self.pool.stock.lock().budget
    }

    pub(crate) fn set_budget(&self, bytes: usize) {
        self.pool.stock.lock().set_budget(bytes);
        self.pool.tidy_at.store(0, Relaxed);
    }

    /// A plan as the verbs on accounts take it.
    #[inline]
    pub(crate) fn anchored(&self, plan: Option<&impl Algorithm>) -> Option<AnyAlgorithm> {
        plan.map(|&plan| self.wall.anchored(plan))
    }

    /// The shard for `hash`, read as if it had `layout`.
    #[inline(always)]
    pub(crate) fn shard(&self, layout: Layout, hash: u64) -> Shard<'_> {
        Shard { block: self.pool.arena.route(layout.directory(), hash), layout }
    }

    /// `key`'s slot, whatever its shard's layout. `None` if it is absent or its shard is closed.
    #[inline]
    pub(crate) fn look(&self, key: Hashed<'_>) -> Option<Slot<'_>> {
        let block = self.pool.arena.route(Layout::directory_of(key.words.len()), key.hash);
        let layout = Layout::of(block, key.words.len());
        Shard { block, layout }.look(key)
    }

    /// Locks the shard that owns `hash`.
    fn lock(&self, width: usize, hash: u64) -> Writer<'_> {
        let mut writer = self.lock_as(Layout::new(width, 0), hash);
        writer.shard.layout = Layout::of(writer.shard.block, width);
        writer
    }

    /// The same for a caller that expects a layout, and will check that the shard has it.
    #[inline(always)]
    fn lock_as(&self, layout: Layout, hash: u64) -> Writer<'_> {
        let route = || self.pool.arena.route(layout.directory(), hash);
        loop {
            let block = route();
            if let Some(meta) = block.meta().map(|meta| meta.lock()) {
                // A split or a merge may have given the hash away while this thread waited.
                let owner = route();
                if owner.is(block) {
                    return Writer::new(Shard { block: owner, layout }, meta);
                }
            }
        }
    }

    /// Locks each shard in turn. Splits and merges meanwhile make it miss no hash.
    fn for_each_shard<'a>(&'a self, mut visit: impl FnMut(&mut Writer<'a>, u64)) {
        for width in WIDTHS {
            let mut next = Some(0);
            while let Some(hash) = next {
                let mut writer = self.lock(width, hash);
                visit(&mut writer, hash);
                next = writer.hash_after(hash);
            }
        }
    }
}
