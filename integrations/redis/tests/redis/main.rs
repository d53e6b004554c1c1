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
mod recorded;
mod rolling_deploy;
mod round_trips;
mod several;
mod size;
mod support;
mod time;
#[cfg(feature = "tls")]
mod tls;
mod waiting;
