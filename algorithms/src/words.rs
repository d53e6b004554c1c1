//! A quota as plain words, for a store that must publish one through atomics.

use crate::algorithm::Engine;

/// How many words hold any quota.
pub const QUOTA_WORDS: usize = 15;

/// What [`Algorithm::to_words`](crate::Algorithm::to_words) gives.
pub type QuotaWords = [u64; QUOTA_WORDS];

pub type GridWords = [u64; 10];
pub type EngineWords = (GridWords, [u64; 4]);

/// Which engine some words belong to.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Bucket,
    FixedWindow,
    Packed,
    Ledger,
    InFlight,
    Calendar,
}

pub(crate) fn join(engine: Engine<'_>) -> QuotaWords {
    let (kind, (grid, own)) = match engine {
        Engine::Smooth(bucket) | Engine::Bucket(bucket) => {
            (if bucket.is_window { Kind::FixedWindow } else { Kind::Bucket }, bucket.to_words())
        }
        Engine::Packed(packed) => (Kind::Packed, packed.to_words()),
        Engine::Ledger(ledger) => (Kind::Ledger, ledger.to_words()),
        Engine::InFlight(in_flight) => (Kind::InFlight, in_flight.engine_words()),
        Engine::Calendar(window) => (Kind::Calendar, window.engine_words()),
    };
    let mut words = [kind as u64; QUOTA_WORDS];
    words[..10].copy_from_slice(&grid);
    words[10..14].copy_from_slice(&own);
    words
}

#[inline(always)]
pub(crate) fn split([grid @ .., a, b, c, d, kind]: QuotaWords) -> (Kind, EngineWords) {
    let kind = match kind {
        0 => Kind::Bucket,
        1 => Kind::FixedWindow,
        2 => Kind::Packed,
        3 => Kind::Ledger,
        4 => Kind::InFlight,
        _ => Kind::Calendar,
    };
    (kind, (grid, [a, b, c, d]))
}
