//! The largest settings, which the engines enforce and errors quote.

pub(crate) const MAX_SEGMENTS: u32 = 128;
pub(crate) const MAX_LOG_LIMIT: u64 = u16::MAX as u64;
pub(crate) const MAX_IN_FLIGHT: u64 = u32::MAX as u64 - 1;
/// The bits of a calendar's word that hold its count.
pub(crate) const CALENDAR_COUNT_BITS: u32 = 41;
pub(crate) const MAX_CALENDAR_LIMIT: u64 = (1 << CALENDAR_COUNT_BITS) - 1;
