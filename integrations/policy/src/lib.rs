//! Named rate limit policies from a file, for any web framework.
//!
//! A framework's adapter implements [`Request`], calls [`Policies::check`], and turns the
//! [`Verdict`] into a response. `ratecore-tower` is one.
//!
//! ```
//! use std::net::IpAddr;
//! use ratecore_policy::{Policies, Request};
//!
//! struct Get(&'static str);
//!
//! impl Request for Get {
//!     fn method(&self) -> &str { "GET" }
//!     fn path(&self) -> &str { self.0 }
//!     fn peer(&self) -> IpAddr { [192, 0, 2, 1].into() }
//! }
//!
//! let policies = Policies::new(&r#"
//!     [policy.search]
//!     routes = ["GET /search"]
//!     rate = "1/min"
//!     key = ["user", "ip"]
//! "#.parse()?)?;
//!
//! assert!(policies.check(&Get("/search")).rejection().is_none());
//! let verdict = policies.check(&Get("/Search/"));
//! let body = verdict.rejection().map(|rejection| rejection.body());
//! assert_eq!(body.as_deref(), Some(r#"{"error":"rate-limited","retryAfterSeconds":61}"#));
//! # Ok::<(), ratecore_policy::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` | Usage shared between instances, in the Redis that `[store]` names |
//! | `redis-tls` | The same, with `rediss://` URLs |

#![forbid(unsafe_code)]

mod attribute;
mod block;
mod check;
mod client;
mod compile;
mod condition;
pub mod config;
mod error;
mod key;
mod limit;
mod meter;
mod name;
mod observe;
mod overrides;
mod policies;
mod quota;
mod ranges;
mod request;
mod routes;
mod secrets;
mod state;
mod store;
mod summary;
mod verdict;
mod wall_clock;

pub use ratecore;

pub use crate::config::Config;
pub use crate::error::Error;
pub use crate::meter::Meter;
pub use crate::name::{LimitName, PolicyName};
pub use crate::observe::Refused;
pub use crate::policies::{Applied, Policies, SimulatedLimit, Simulation, Standing};
pub use crate::request::{Identity, Request};
pub use crate::verdict::{Figures, Header, Outcome, Rejection, Status, Verdict};
