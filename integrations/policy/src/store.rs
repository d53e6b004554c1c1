//! Where usage is kept: in this process, or in a store that instances share.
//!
//! Nothing outside this module knows whether the crate was built with Redis. A store only answers
//! what [`check`](crate::check) asks, which decides what the answers mean.

pub(crate) mod memory;
mod payment;
#[cfg_attr(not(feature = "redis"), path = "store/no_redis.rs")]
mod redis;
mod usage;

pub(crate) use self::payment::{Payment, Payments};
pub(crate) use self::redis::{Store, answer_all, block_on};
pub(crate) use self::usage::{Backend, Peek, StoredLimiter, lenient, options};
