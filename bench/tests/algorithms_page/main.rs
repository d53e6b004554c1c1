//! `docs/algorithms.md` and the manual's pictures show what the code does now.

mod memory;
mod pictures;
