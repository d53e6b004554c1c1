//! `docs/algorithms.md` shows what the code does now.

mod memory;
mod picture;
