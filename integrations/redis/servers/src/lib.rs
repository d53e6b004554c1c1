//! Throwaway Redis or Valkey servers, version 7 or later, for tests and benchmarks.
//!
//! Each listens on a free loopback port, saves nothing, and is killed when it is dropped.
//!
//! The program is `$RATECORE_REDIS_SERVER`, or else `redis-server` or `valkey-server` on `PATH`.
//! Where something is not installed, a constructor says so on standard error and returns `None`,
//! so that the test can return early. With the variable set it panics instead: a run that names a
//! server never passes by skipping. Every other failure is a panic too.

#![forbid(unsafe_code)]

mod cluster;
mod port;
mod process;
mod program;
mod server;
mod tls;
mod wait;

pub use cluster::Cluster;
pub use port::unused_url;
pub use server::Server;
