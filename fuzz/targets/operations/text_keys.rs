//! A limiter whose keys take every width of slot, and the digest beyond them.

use ratecore::{AnyAlgorithm, Options};

use crate::subject::Keyed;

/// Neighbouring keys are equally long, so that a crowd of them fills one shard.
const KEYS_PER_LENGTH: usize = 10_000;
const LENGTHS: usize = 300;

pub(crate) fn limiter(algorithm: AnyAlgorithm, options: Options) -> Keyed<String, AnyAlgorithm> {
    Keyed::new(algorithm, options, name)
}

/// Pads the number with zeros: key 1200007 is 120 bytes long.
fn name(key: usize) -> String {
    let length = key / KEYS_PER_LENGTH % LENGTHS;
    format!("{key:0length$}")
}
