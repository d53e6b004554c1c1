//! Everything that a table derives from its seed.

use core::hash::{BuildHasher, Hasher};

use siphasher::sip::SipHasher24;

use crate::key::DigestKey;

pub(crate) struct Secrets {
    hasher: ahash::RandomState,
    pub(crate) digest_key: DigestKey,
    #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "it is kept to be saved"))]
    pub(super) hash_key: [u64; 4],
}

impl Secrets {
    pub(crate) fn new(seed: &[u8; 32]) -> Self {
        // Each secret is derived by itself, so that if timing reveals one it says nothing of the other.
        let derive = |label: u8| {
            let mut hasher = SipHasher24::new();
            hasher.write(seed);
            hasher.write_u8(label);
            hasher.finish()
        };
        let [a, b, c, d, digest_key @ ..] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(derive);
        Self::of([a, b, c, d], DigestKey(digest_key))
    }

    pub(super) fn of(hash_key @ [a, b, c, d]: [u64; 4], digest_key: DigestKey) -> Self {
        Self { hasher: ahash::RandomState::with_seeds(a, b, c, d), digest_key, hash_key }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &[u64]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        let (pairs, rest) = key.as_chunks();
        for &[low, high] in pairs {
            hasher.write_u128(u128::from(high) << 64 | u128::from(low));
        }
        if let [word] = *rest {
            hasher.write_u64(word);
        }
        hasher.finish()
    }
}
