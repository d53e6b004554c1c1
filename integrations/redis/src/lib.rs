//! Rate limits that several instances share through Redis or Valkey, standalone, Sentinel or Cluster.
//!
//! ```no_run
//! use ratecore::Gcra;
//! use ratecore_redis::Store;
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::open("redis://127.0.0.1:6379")?;
//! let limiter = store.limiter("api", Gcra::new("100/s".parse()?, 20)?);
//!
//! let decision = limiter.check("alice").await;
//! println!("{} left, decided without Redis: {}", decision.remaining(), decision.is_fallback());
//! # Ok(())
//! # }
//! ```
//!
//! A check never fails, and never waits past the store's timeout: when Redis does not answer, the
//! instance decides alone. A store has a thread of its own, so its futures run on any executor.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tls` | `rediss://` URLs, through rustls. It needs Rust 1.89 |

#![forbid(unsafe_code)]

mod batch;
mod builder;
mod dispatcher;
mod endpoint;
mod error;
mod fallback;
mod format;
mod job;
mod known;
mod limit;
mod limiter;
mod link;
mod node;
mod operand;
mod probe;
mod queues;
mod receipt;
mod replay;
mod request;
mod router;
mod rules;
mod script;
mod sentinel;
mod settings;
mod socket;
mod store;
mod tcp;
mod timeline;
#[cfg(feature = "tls")]
mod tls;
mod url;
mod wait;

pub use ratecore;

pub use crate::builder::Builder;
pub use crate::error::Error;
pub use crate::fallback::OnOutage;
pub use crate::limiter::Limiter;
pub use crate::receipt::Receipt;
pub use crate::request::{Outcome, Request, check_all};
pub use crate::store::{Store, block_on};
pub use crate::timeline::EPOCH;
pub use crate::wait::{wait_all, wait_all_async};
