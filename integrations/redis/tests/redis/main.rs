//! The store against real servers. Where none is installed, each test says so and returns.

mod cluster;
mod differential;
mod errors;
mod exactness;
mod expiry;
mod format;
mod instances;
mod network;
mod outages;
mod proxies;
mod recorded;
mod recovery;
mod rolling_deploy;
mod round_trips;
mod sentinel;
mod several;
mod size;
mod support;
mod time;
#[cfg(feature = "tls")]
mod tls;
mod waiting;
