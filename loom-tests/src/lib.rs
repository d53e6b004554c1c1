//! Shared set-up for the models in `tests/models`, which run ratecore's own code under loom.
//!
//! ```sh
//! RUSTFLAGS="--cfg ratecore_loom" cargo test -p ratecore-loom-tests --target-dir target/loom
//! ```
//!
//! The cfg swaps in loom's atomics and locks, and shrinks the table so that a few keys reach every
//! path. A width's first shard holds one key, and a whole block two. A shard has one overflow cell,
//! and sweeps a key as soon as it is idle. All keys have the same tag and home, so each takes the
//! first free slot. The table is tidied only by `shrink_at`, or when memory is short.

#![cfg(ratecore_loom)]

mod clock;
mod halves;
mod limiter;
#[allow(unsafe_code)]
mod memory;
mod quotas;
mod schedule;
mod tasks;

pub use crate::clock::LaggingClock;
pub use crate::halves::{Half, halves};
pub use crate::limiter::{Keyed, Requests, Wide, has_free_block, holding, keyed, keyed_on};
pub use crate::memory::without_memory;
pub use crate::quotas::{
    LATER, LIMIT, NEXT_SEGMENT, PERIOD, START, algorithms, gcra, gcra_of, log, shapes, wide_window,
    window_of,
};
pub use crate::schedule::{explore, explore_atomic, explore_within, race};
pub use crate::tasks::{Task, never};
