//! All of the crate's unsafe code.

mod arena;
mod pages;
mod processor;

pub(crate) use self::arena::{Arena, Block, HEAD_WORDS};
pub(crate) use self::processor::*;
