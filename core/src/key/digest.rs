//! A secretly keyed 128-bit digest, which stands in for a key that is too long for a slot.

use core::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::{Encoder, Key};

/// From this length, `HighwayHash`'s vector instructions repay its slower start and finish. Finding
/// out whether the processor has them takes `std`.
#[cfg(feature = "std")]
const LONG: usize = 256;

/// The secrets of `SipHash`, and then of `HighwayHash`.
#[derive(Clone, Copy)]
pub struct DigestKey(pub(crate) [u64; 6]);

impl DigestKey {
    #[inline(never)]
    pub(super) fn of_bytes(&self, bytes: &[u8]) -> [u64; 3] {
        self.of_encoding(&Unframed(bytes), bytes.len())
    }

    /// `len` is the length of `key`'s encoding. The last word claims one that no packed key has.
    #[inline(never)]
    #[cfg_attr(not(feature = "std"), expect(unused_variables))]
    pub(super) fn of_encoding(&self, key: &(impl Key + ?Sized), len: usize) -> [u64; 3] {
        let [first, second, rest @ ..] = self.0;
        #[cfg(feature = "std")]
        if len >= LONG {
            let mut digest = Feed(highway::HighwayHasher::new(highway::Key(rest)));
            key.encode(&mut digest);
            let [low, high] = highway::HighwayHash::finalize128(digest.0);
            return [low, high, u64::MAX];
        }
        let mut digest = Feed(SipHasher13::new_with_keys(first, second));
        key.encode(&mut digest);
        let digest = digest.0.finish128();
        [digest.h1, digest.h2, u64::MAX]
    }
}

/// Bytes that are a whole key, and so need no length before them.
struct Unframed<'a>(&'a [u8]);

impl Key for Unframed<'_> {
    type Owned = ();

    fn encode(&self, out: &mut impl Encoder) {
        out.write(self.0);
    }
}

struct Feed<H>(H);

impl<H: Hasher> Encoder for Feed<H> {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }
}
