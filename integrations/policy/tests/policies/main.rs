//! Policies as an application sees them, on a manual clock.

mod allocation;
mod blocks;
mod calendars;
mod default_algorithm;
mod environment;
mod errors;
mod keys;
mod limits;
mod memory;
mod observing;
mod overrides;
mod reference;
mod reloading;
mod responses;
mod routes;
mod state;
mod support;
