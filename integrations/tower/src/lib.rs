//! Rate limit policies as a tower layer for axum, hyper and tonic, and back-off for clients.
//!
//! ```
//! use axum::{Router, routing::get};
//! use ratecore_tower::{Policies, RateLimitLayer};
//!
//! let policies = Policies::new(&r#"
//!     fallback = "global"
//!
//!     [policy.global]
//!     rate = "60/min"
//!     key = ["user", "ip"]
//! "#.parse()?)?;
//!
//! let app: Router = Router::new().route("/", get(async || "hello")).layer(RateLimitLayer::new(policies));
//! // The layer needs each connection's address.
//! let service = app.into_make_service_with_connect_info::<std::net::SocketAddr>();
//! # Ok::<(), ratecore_tower::policy::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | The peer, matched route and whole path from axum's extensions |
//! | `tonic` | The peer from tonic's server, and a layer around a single tonic service |
//! | `retry` (default) | `RetryRateLimited`, on tokio's timer |
//! | `redis` | Usage shared between instances, in the Redis that `[store]` names |
//! | `redis-tls` | The same, with `rediss://` URLs |

#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod body;
mod future;
mod layer;
mod number;
mod request;
mod response;
#[cfg(feature = "retry")]
mod retry;

pub use ratecore_policy::{self as policy, Identity, Meter, Policies, Status};

pub use crate::body::ResponseBody;
pub use crate::future::ResponseFuture;
pub use crate::layer::{RateLimit, RateLimitLayer};
pub use crate::request::Cost;
pub use crate::response::Failed;
#[cfg(feature = "retry")]
pub use crate::retry::RetryRateLimited;
