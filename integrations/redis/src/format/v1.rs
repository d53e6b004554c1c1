//! Reading format 1. A value is rewritten in the present format at its key's next change.

use ratecore::{Algorithm, AnyAlgorithm, Nanos, Override};
use ratecore_algorithms::{Account, Terms, Usage};
use serde::Deserialize;

use super::{StoredAccount, StoredUsage, digest};

/// The body's checksum, and then eight bytes that belonged to the script.
const HEADER: usize = 16;

#[derive(Deserialize)]
struct Body {
    exception: Option<(OldOverride, Nanos)>,
    tally: Option<OldUsage>,
}

#[derive(Deserialize)]
enum OldOverride {
    Quota([u64; 6]),
    Unlimited,
    Blocked,
}

#[derive(Deserialize)]
struct OldUsage {
    quota: [u64; 6],
    _generation: u32,
    _taken_out: u64,
    /// The time of the last charge.
    at: Nanos,
    word: u64,
    lots: Vec<(u64, u64)>,
}

/// A value that has no usage is read as having none under `usual`.
pub(super) fn decode(value: &[u8], usual: &AnyAlgorithm) -> Option<StoredAccount> {
    let (header, body) = value.split_at_checked(HEADER)?;
    let Body { exception, tally } =
        postcard::from_bytes(Some(body).filter(|body| header.starts_with(&digest(&[body])))?)
            .ok()?;
    let (mut account, mut at) = (Account::new(Usage::fresh(*usual)), 0);
    if let Some(OldUsage { quota, at: charged_at, word, lots, .. }) = tally {
        (account, at) = (Account::new(StoredUsage { quota, word, lots }.load()?), charged_at);
        // These two changes lose nothing, and give the usage the form that its quota now has.
        let quota = account.usage.quota.with_lots();
        let [kind, marks, period, offset, limit, scale] = quota.to_parameters();
        let is_fixed_window =
            kind <= 1 && usual.to_parameters()[1..] == [marks, period, offset, limit, scale];
        account.meet(if is_fixed_window { usual } else { &quota }, at);
    }
    if let Some((treatment, until)) = exception {
        let treatment = match treatment {
            OldOverride::Quota(quota) => {
                let quota = AnyAlgorithm::from_parameters(quota).filter(Algorithm::refills)?;
                account.meet(&quota.with_lots(), at.min(until));
                Override::Quota(())
            }
            OldOverride::Unlimited => Override::Unlimited,
            OldOverride::Blocked => Override::Blocked,
        };
        account.terms = Terms { treatment: Some(treatment), until, paused_until: 0 };
    }
    Some(account)
}
