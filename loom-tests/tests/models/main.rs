//! Each model races two threads through the public API, and then counts every permit.

#![cfg(ratecore_loom)]

mod anchor;
mod in_flight;
mod insertion;
mod last_permit;
mod log;
mod merge;
mod overflow;
mod overrides;
mod plans;
mod quota_change;
mod records;
mod refund;
mod several;
mod slot_reuse;
mod split;
mod stale_clock;
mod sweep;
mod unkeyed;
mod waiting;
mod wide_window;
