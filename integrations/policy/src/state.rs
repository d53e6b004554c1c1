//! The `[state]` file, format 1: usage, blocks and run-time overrides from one process to the next.
//!
//! ```text
//! "ratecore state\n" | version: 4 | each limiter's saved usage | index | its length: 4 | its CRC-32: 4
//! ```
//!
//! The [index](StateIndex) is JSON, and the numbers are little-endian. A file must open in every later
//! release, so a change here needs a new version.

mod index;
mod reading;
mod writing;

pub(crate) use self::index::{SavedOverride, StateIndex};
pub(crate) use self::reading::Saved;
pub(crate) use self::writing::{Draft, StateFile};

const MAGIC: &[u8] = b"ratecore state\n";
const VERSION: u32 = 1;
