//! A quota as plain words, for a store that must publish one through atomics.

// The kinds of arithmetic, as stored quotas number them.
pub(crate) const SMOOTH_BUCKET: u64 = 0;
pub(crate) const STEPPED_BUCKET: u64 = 1;
pub(crate) const PACKED_WINDOW: u64 = 2;
pub(crate) const WINDOW_WITH_HISTORY: u64 = 3;
pub(crate) const FIXED_WINDOW: u64 = 4;
pub(crate) const IN_FLIGHT: u64 = 5;
pub(crate) const CALENDAR_WINDOW: u64 = 6;

/// How many words hold any quota.
pub const QUOTA_WORDS: usize = 15;

/// What [`Algorithm::to_words`](crate::Algorithm::to_words) gives.
pub type QuotaWords = [u64; QUOTA_WORDS];

pub type GridWords = [u64; 10];
pub type EngineWords = (GridWords, [u64; 4]);

/// Which engine some words belong to.
#[derive(Clone, Copy, Debug)]
pub enum EngineKind {
    Bucket,
    FixedWindow,
    PackedWindow,
    Ledger,
    InFlight,
    Calendar,
}

#[inline(always)]
pub(crate) fn split([grid @ .., a, b, c, d, kind]: QuotaWords) -> (EngineKind, EngineWords) {
    let kind = match kind {
        0 => EngineKind::Bucket,
        1 => EngineKind::FixedWindow,
        2 => EngineKind::PackedWindow,
        3 => EngineKind::Ledger,
        4 => EngineKind::InFlight,
        _ => EngineKind::Calendar,
    };
    (kind, (grid, [a, b, c, d]))
}
