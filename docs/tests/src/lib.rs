//! Compiles and runs the examples in the READMEs and the manual.
//!
//! A published crate cannot do this itself, since the manual is outside its package.

#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../core/README.md")]
struct CoreReadme;

#[doc = include_str!("../../../integrations/redis/README.md")]
struct RedisReadme;

#[doc = include_str!("../../../integrations/tower/README.md")]
struct TowerReadme;

#[doc = include_str!("../../algorithms.md")]
struct Algorithms;

#[doc = include_str!("../../from-governor.md")]
struct FromGovernor;

#[doc = include_str!("../../frontend.md")]
struct Frontend;

#[doc = include_str!("../../http.md")]
struct Http;

#[doc = include_str!("../../redis.md")]
struct Redis;

#[doc = include_str!("../../saving.md")]
struct Saving;

#[doc = include_str!("../../waiting.md")]
struct Waiting;
