//! Finding keys that a table's first split keeps together or parts.

use std::sync::LazyLock;

use crate::{Requests, START, explore, gcra, keyed};

/// Keys that the first split keeps together. They are one more than a shard holds.
pub type Half = [u64; 3];

const CANDIDATES: u64 = 32;

/// Both halves, both ways round. Nothing public says which moves, so a model tries each.
///
/// Call it outside a model, since the search runs models of its own.
pub fn halves() -> [(Half, Half); 2] {
    static FOUND: LazyLock<(Half, Half)> = LazyLock::new(search);
    let (one, other) = *FOUND;
    [(one, other), (other, one)]
}

/// Three keys of one half force a second split, which shows in the memory that they take.
fn search() -> (Half, Half) {
    let with_key_zero = || (2..CANDIDATES).flat_map(|c| (1..c).map(move |b| [0, b, c]));
    let one_split = with_key_zero().map(bytes_to_hold).min().unwrap();
    let is_half = |keys| bytes_to_hold(keys) > one_split;

    let one @ [a, b, c] = with_key_zero().find(|&keys| is_half(keys)).unwrap();
    let mut parted = (c..CANDIDATES).filter(|&key| !is_half([a, b, key]));
    let other = std::array::from_fn(|_| parted.next().unwrap());
    assert!(is_half(other));
    (one, other)
}

fn bytes_to_hold(keys: [u64; 3]) -> usize {
    let mut bytes = explore(move || {
        let limiter = keyed(gcra());
        for key in keys {
            limiter.spend(key, 1, START);
        }
        limiter.stats().bytes
    });
    bytes.pop_first().unwrap()
}
