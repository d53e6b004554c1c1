//! The layer end to end: real loopback sockets, and a clock that only the tests move.

#[path = "../../examples/server/app.rs"]
mod app;
mod deployment;
mod frameworks;
mod grpc;
mod harness;
mod keys;
mod logs;
mod metering;
mod relay;
mod retry;
mod saas;
mod safety;
mod shared;
mod shared_under_stress;
mod tenant_api;
mod throttle;
