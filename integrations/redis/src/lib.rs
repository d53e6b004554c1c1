//! Rate limits that several instances share through Redis or Valkey, standalone or Cluster.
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
//! | `tls` | `rediss://` URLs, through rustls |

#![forbid(unsafe_code)]

mod call;
mod convoy;
mod error;
mod fallback;
mod flight;
mod format;
mod known;
mod limiter;
mod node;
mod record;
mod request;
mod router;
mod script;
mod settings;
mod store;
mod tally;
mod timeline;

pub use ratecore;

pub use crate::error::Error;
pub use crate::fallback::OnOutage;
pub use crate::limiter::Limiter;
pub use crate::request::{Outcome, Receipt, Request, check_all};
pub use crate::settings::Builder;
pub use crate::store::{Store, block_on};
pub use crate::timeline::EPOCH;
