//! A lock-free, exact rate limiter core with bounded memory.
//!
//! ```
//! use ratecore::{Gcra, Limiter};
//!
//! let limiter = Limiter::new(Gcra::new("100/s".parse()?, 20)?); // rate, burst
//! assert!(limiter.check("alice").is_allowed());
//!
//! let decision = limiter.check_n("bob", 5);
//! assert_eq!((decision.remaining(), decision.retry_after()), (15, None));
//! # Ok::<(), ratecore::ConfigError>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | none | The algorithms and `UnkeyedLimiter`, on your own clock |
//! | `alloc` | The keyed `Limiter` and `InFlightLimiter`, with a seed that you supply |
//! | `std` (default) | `SystemClock`, random seeds, and saving usage |
//! | `stream` | `throttle`, which holds a `Stream` to a limit |
//! | `serde` | `Serialize` and `Deserialize` for rates, quotas, decisions and statistics |
//! | `bytes`, `uuid` | `Bytes` and `Uuid` as keys |
//! | `zones` | Named time zones for `CalendarWindow` |

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
// Sealed traits mention internal types, which are therefore `pub` in private modules.
#![allow(unreachable_pub, missing_debug_implementations)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(all(feature = "std", target_family = "wasm", target_os = "unknown"))]
compile_error!(
    "wasm32-unknown-unknown has no clock and no source of random seeds. Depend on ratecore with \
     `default-features = false, features = [\"alloc\"]`, and give `Limiter::with_options` your own \
     `Clock` and `Options::with_seed`"
);

mod clock;
#[cfg(feature = "alloc")]
mod in_flight;
#[cfg(feature = "alloc")]
mod key;
#[cfg(feature = "alloc")]
mod limiter;
#[cfg(feature = "alloc")]
mod options;
pub mod parse;
mod queue;
#[cfg(feature = "alloc")]
#[allow(unsafe_code)]
mod raw;
mod request;
#[cfg(feature = "std")]
mod saved;
mod state;
#[cfg(feature = "alloc")]
mod store;
#[cfg(feature = "stream")]
mod stream;
mod sync;
#[cfg(feature = "alloc")]
mod table;
mod unkeyed;

pub use ratecore_algorithms::{
    Algorithm, AnyAlgorithm, CalendarWindow, ConfigError, Decision, Denial, FixedWindow, Gcra,
    InFlight, Inspection, Nanos, Override, Rate, SlidingLog, SlidingWindow, TokenBucket, Zone,
};

#[cfg(ratecore_loom)]
pub use crate::clock::anchor::{AnchoredClock, Machine};
pub use crate::clock::{CallerTime, Clock, ManualClock, SystemClock, TimeSource};
pub use crate::queue::MAX_WAITERS;
#[cfg(feature = "std")]
pub use crate::request::wait_all;
pub use crate::request::{
    ClockedTarget, Outcome, Receipt, Request, Requests, Target, check_all, wait_all_async,
};
#[cfg(feature = "std")]
pub use crate::saved::{RestoreError, Restored};
#[cfg(feature = "stream")]
pub use crate::stream::Refused;
pub use crate::unkeyed::UnkeyedLimiter;
#[cfg(feature = "alloc")]
pub use crate::{
    in_flight::{InFlightLimiter, Permit, PermitRequest},
    key::{Encoder, Key, KeyFor},
    limiter::{Limiter, UnderPlan},
    options::{BudgetTooSmall, Options},
    store::{NoRoom, Stats},
};
