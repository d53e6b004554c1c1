//! Format 1: the names of keys, and the bytes of their values.
//!
//! Stored values must open in every later release, so a change here needs a new version.

use std::fmt;

use ratecore::{AnyAlgorithm, Encoder, Key, Nanos, Override};
use ratecore_algorithms::History;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::record::{Exception, Record};
use crate::tally::{Tally, room_for};

pub(crate) const VERSION: &str = "v1";

/// Stands for a limit's name and one of its keys, which may be a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Id(pub(crate) u128);

impl Id {
    pub(crate) fn new(limit: &str, key: &(impl Key + ?Sized)) -> Self {
        struct Hasher(Sha256);

        impl Encoder for Hasher {
            fn write(&mut self, bytes: &[u8]) {
                self.0.update(bytes);
            }
        }

        let mut hasher = Hasher(Sha256::new());
        (limit, key).encode(&mut hasher);
        Self(u128::from_be_bytes(first_bytes(hasher.0)))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

fn first_bytes<const N: usize>(hasher: Sha256) -> [u8; N] {
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}

/// A digest of a value's body. The script compares these, and so never reads a long history.
pub(crate) type Checksum = [u8; 8];

/// The checksum, and then eight bytes that belong to the script.
const HEADER: usize = 16;

fn checksum(body: &[u8]) -> Checksum {
    first_bytes(Sha256::new_with_prefix(body))
}

#[derive(Serialize, Deserialize)]
struct Body {
    exception: Option<(StoredTreatment, Nanos)>,
    tally: Option<StoredTally>,
}

#[derive(Serialize, Deserialize)]
enum StoredTreatment {
    Quota([u64; 6]),
    Unlimited,
    Blocked,
}

#[derive(Serialize, Deserialize)]
struct StoredTally {
    quota: [u64; 6],
    generation: u32,
    taken_out: u64,
    at: Nanos,
    word: u64,
    /// Each lot's expiry, less that of the lot before, and its permits.
    lots: Vec<(u64, u64)>,
}

/// Returns `None` only if the encoder fails, which these types give it no cause to.
pub(crate) fn encode(record: &Record) -> Option<(Checksum, Vec<u8>)> {
    let exception = record.exception.map(|Exception { treatment, until }| match treatment {
        Override::Quota(quota) => (StoredTreatment::Quota(quota.to_parameters()), until),
        Override::Unlimited => (StoredTreatment::Unlimited, until),
        Override::Blocked => (StoredTreatment::Blocked, until),
    });
    let tally = record.tally.as_ref().map(|tally| {
        let Tally { quota, generation, taken_out, at, word, ref history } = *tally;
        let mut last = 0;
        let gap = |(expiry, permits)| (expiry - std::mem::replace(&mut last, expiry), permits);
        let lots = history.lots().map(gap).collect();
        StoredTally { quota: quota.to_parameters(), generation, taken_out, at, word, lots }
    });
    let mut value = Vec::with_capacity(128);
    value.resize(HEADER, 0);
    let mut value = postcard::to_extend(&Body { exception, tally }, value).ok()?;
    let checksum = checksum(&value[HEADER..]);
    value[..checksum.len()].copy_from_slice(&checksum);
    Some((checksum, value))
}

/// Returns `None` if `value` is not one that [`encode`] made.
pub(crate) fn decode(value: &[u8]) -> Option<(Checksum, Record)> {
    let (header, body) = value.split_at_checked(HEADER)?;
    let checksum = Some(checksum(body)).filter(|checksum| header.starts_with(checksum))?;
    let Body { exception, tally } = postcard::from_bytes(body).ok()?;
    let mut record = Record::default();
    if let Some((treatment, until)) = exception {
        let treatment = match treatment {
            StoredTreatment::Quota(quota) => Override::Quota(AnyAlgorithm::from_parameters(quota)?),
            StoredTreatment::Unlimited => Override::Unlimited,
            StoredTreatment::Blocked => Override::Blocked,
        };
        record.exception = Some(Exception { treatment, until });
    }
    if let Some(StoredTally { quota, generation, taken_out, at, word, lots }) = tally {
        let expiries = lots.iter().scan(0_u64, |expiry, &(gap, permits)| {
            *expiry = expiry.checked_add(gap)?;
            Some((*expiry, permits))
        });
        let history = History::from_lots(room_for(lots.len()), expiries);
        let quota = AnyAlgorithm::from_parameters(quota)?;
        record.tally = Some(Tally { quota, generation, taken_out, at, word, history });
    }
    Some((checksum, record))
}
