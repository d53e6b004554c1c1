//! Format 2: the names of keys, and the bytes of their values.
//!
//! ```text
//! header: tag | version, era | is intricate | word | keep until | spent | level | body's length
//! body:   quota and terms | overdraft | usages set aside
//! lots:   gap, permits | gap, permits | ...
//! ```
//!
//! The script changes the header's numbers and the lots, and never reads the body. The tag is a
//! digest of the quota and terms, so an instance knows it without having seen the key. The version
//! changes when the body does, and the era when receipts become void. A value is intricate if the
//! script cannot work out a refund: it has an overdraft, or usages set aside.
//!
//! Stored values must open in every later release, so a change here needs a new version.

mod v1;

use std::fmt;

use ratecore::{Algorithm, AnyAlgorithm, Encoder, Key, Nanos};
use ratecore_algorithms::{Account, History, Lot, MAX_WORD, Refunds, SetAside, Terms, Usage};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::EPOCH;

/// What every key's name has in it. Both formats use these names, so a value can be converted in place.
pub(crate) const NAME_VERSION: &str = "v1";

const HEADER: usize = 48;
/// The bits of the header's count of permits spent, and of its time in Unix milliseconds.
const SPENT_BITS: u32 = 40;
const MAX_SPENT: u64 = (1 << SPENT_BITS) - 1;
const FOR_EVER: u64 = (1 << 48) - 1;

/// Lua's numbers are exact up to this.
const EXACT: u64 = 1 << 53;

/// The era of every loaded account's [`Refunds`], until a verb voids its receipts.
const UNVOIDED: u64 = 2;

pub(crate) type StoredAccount = Account<Vec<Lot>>;
pub(crate) type Tag = [u8; 8];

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

fn digest(parts: &[&[u8]]) -> Tag {
    first_bytes(parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part)))
}

/// Where an account came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoredFormat {
    Absent,
    Format1,
    Format2,
}

/// All that Redis holds for one key.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) account: StoredAccount,
    pub(crate) origin: StoredFormat,
    /// The value's first bytes, which a replacement expects to find: the tag, the version and the era.
    pub(crate) start: [u8; 16],
    pub(crate) is_overdrawn: bool,
    /// A wrapping count of the permits spent.
    pub(crate) spent: u64,
    /// False if a long history was left out, and all of its permits are put with the newest.
    pub(crate) is_whole: bool,
}

/// The part of the body that the tag covers.
#[derive(Serialize, Deserialize)]
struct TaggedBody {
    quota: [u64; 6],
    terms: [u64; 3],
}

#[derive(Serialize, Deserialize)]
struct Rest {
    /// The permits, and when they have aged out.
    overdraft: Option<(u64, Nanos)>,
    set_aside: Vec<(StoredUsage, Nanos)>,
    /// The header's count of permits spent, as far as those usages include it.
    counted: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct StoredUsage {
    quota: [u64; 6],
    word: u64,
    /// Each lot's expiry, less that of the lot before, and its permits.
    lots: Vec<(u64, u64)>,
}

impl StoredUsage {
    fn new(Usage { quota, word, history }: &Usage<Vec<Lot>>) -> Self {
        let mut last = 0;
        let gap = |(expiry, permits)| (expiry - std::mem::replace(&mut last, expiry), permits);
        Self { quota: quota.to_parameters(), word: *word, lots: history.lots().map(gap).collect() }
    }

    fn load(self) -> Option<Usage<Vec<Lot>>> {
        let quota = AnyAlgorithm::from_parameters(self.quota).filter(Algorithm::refills)?;
        if quota.max_lots() == 0 {
            let usage = Usage { quota, word: self.word, history: History::default() };
            return Some(usage).filter(|_| quota.is_sound(self.word));
        }
        quota.usage_of_lots(self.lots.iter().scan(0_u64, |expiry, &(gap, permits)| {
            *expiry = expiry.saturating_add(gap);
            Some((*expiry, permits))
        }))
    }
}

/// The bytes of a lot's gap and of its permits, for a quota that keeps lots.
pub(crate) fn lot_widths(quota: &AnyAlgorithm) -> Option<[usize; 2]> {
    let span = quota.bounds(0, 0)?.span?;
    Some([span, quota.limit()].map(|most| (most | 1).ilog2() as usize / 8 + 1))
}

/// Whether the script can count exactly under `quota`. It cannot for a log of over 104 days.
pub(crate) fn is_countable(quota: &AnyAlgorithm) -> bool {
    let span = quota.bounds(0, 0).map(|bounds| bounds.span);
    span.is_some_and(|span| span.is_none_or(|span| span.max(quota.limit()) < EXACT))
}

/// Whether the script can work out a refund under `quota`, which takes sums as well as comparisons.
pub(crate) fn is_refundable_in_place(quota: &AnyAlgorithm) -> bool {
    is_countable(quota) && quota.bounds(0, quota.limit()).is_some_and(|whole| whole.amount < EXACT)
}

fn encode_head(quota: &AnyAlgorithm, terms: &Terms) -> Vec<u8> {
    append(Vec::new(), &TaggedBody { quota: quota.to_parameters(), terms: terms.to_numbers() })
}

fn append(bytes: Vec<u8>, part: &impl Serialize) -> Vec<u8> {
    // Neither a `Vec` nor these types give the encoder a cause to fail.
    postcard::to_extend(part, bytes).unwrap_or_default()
}

pub(crate) fn tag(quota: &AnyAlgorithm, terms: &Terms) -> Tag {
    tag_of_head(&encode_head(quota, terms))
}

fn tag_of_head(head: &[u8]) -> Tag {
    digest(&[b"ratecore 2", head])
}

impl Stored {
    /// What a key with no value has.
    pub(crate) fn absent(quota: AnyAlgorithm) -> Self {
        Self::of(Account::new(Usage::fresh(quota)), StoredFormat::Absent, [0; 16])
    }

    fn of(account: StoredAccount, origin: StoredFormat, start: [u8; 16]) -> Self {
        let mut stored =
            Self { account, origin, start, is_overdrawn: false, spent: 0, is_whole: true };
        stored.account.refunds = Refunds { era: UNVOIDED, ..Refunds::default() };
        stored
    }

    pub(crate) fn era(&self) -> [u8; 4] {
        std::array::from_fn(|index| self.start[12 + index])
    }

    /// Whether a verb has voided the receipts since it was loaded.
    pub(crate) fn has_voided(&self) -> bool {
        self.account.refunds.era != UNVOIDED
    }

    /// Calls `verb`, and keeps what the header holds of the account's refunds from being pruned.
    pub(crate) fn change<R>(&mut self, verb: impl FnOnce(&mut StoredAccount) -> R) -> R {
        self.account.refunds.matters_until = Nanos::MAX;
        verb(&mut self.account)
    }

    /// Makes it the value that replaces the one that it was loaded from.
    pub(crate) fn renew(&mut self, now: Nanos) {
        let keeps_era = self.origin == StoredFormat::Format2 && !self.has_voided();
        let Account { usage, terms, refunds, .. } = &mut self.account;
        self.start[..8].copy_from_slice(&tag(&usage.quota, terms));
        fastrand::fill(&mut self.start[8..if keeps_era { 12 } else { 16 }]);
        if !keeps_era {
            (refunds.era, refunds.taken_out) = (UNVOIDED, 0);
        }
        self.is_overdrawn = refunds.overdraft != 0 && now < refunds.overdraft_until;
        self.origin = StoredFormat::Format2;
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let Account { usage, set_aside, uncounted, terms, refunds, .. } = &self.account;
        let overdraft = self.is_overdrawn.then_some((refunds.overdraft, refunds.overdraft_until));
        let rest = Rest {
            overdraft,
            set_aside: set_aside.iter().map(|it| (StoredUsage::new(&it.usage), it.at)).collect(),
            counted: (!set_aside.is_empty())
                .then(|| self.spent.wrapping_sub(MAX_SPENT.min(*uncounted)) & MAX_SPENT),
        };
        let body = append(encode_head(&usage.quota, terms), &rest);

        let keep_until =
            match self.account.set_aside_until().max(terms.until).max(terms.paused_until) {
                0 => 0,
                Nanos::MAX => FOR_EVER,
                time => {
                    (EPOCH + crate::script::MAX_LAG).as_millis() as u64 + time.div_ceil(1_000_000)
                }
            };
        let (widths, lots) = (lot_widths(&usage.quota), usage.history.lots());
        let newest = lots.clone().last().map_or(0, |(expiry, _)| expiry);
        let (word, level) = match widths {
            Some(_) => (newest, usage.history.permits()),
            None => (usage.word, refunds.taken_out),
        };

        let mut value = Vec::with_capacity(HEADER + body.len() + 8 * lots.len());
        value.extend(self.start);
        value.push((self.is_overdrawn || !set_aside.is_empty()).into());
        let mut put = |number: u64, bytes: usize| value.extend(&number.to_be_bytes()[8 - bytes..]);
        put(word, 8);
        put(keep_until, 6);
        put(self.spent, SPENT_BITS as usize / 8);
        put((level as f64).to_bits(), 8);
        put(body.len() as u64, 4);
        value.extend(body);

        let [gap_bytes, count_bytes] = widths.unwrap_or_default();
        let mut last = None;
        for (expiry, permits) in lots {
            let gap = last.replace(expiry).map_or(newest - expiry, |last| expiry - last);
            value.extend(&gap.to_be_bytes()[8 - gap_bytes..]);
            value.extend(&permits.to_be_bytes()[8 - count_bytes..]);
        }
        value
    }

    /// Returns `None` if ratecore did not write `value`. An empty one is no value, under `usual`.
    pub(crate) fn decode(value: &[u8], usual: &AnyAlgorithm) -> Option<Self> {
        if value.is_empty() {
            return Some(Self::absent(*usual));
        }
        let start = *value.first_chunk()?;
        Self::decode_format_2(value, usual)
            .or_else(|| Some(Self::of(v1::decode(value, usual)?, StoredFormat::Format1, start)))
    }

    fn decode_format_2(value: &[u8], usual: &AnyAlgorithm) -> Option<Self> {
        let (header, rest) = value.split_first_chunk::<HEADER>()?;
        let [word, spent, level, length] =
            [17..25, 31..36, 36..44, 44..48].map(|at| number(&header[at]));
        let (body, lots) = rest.split_at_checked(length as usize)?;
        let (head, rest): (TaggedBody, _) = postcard::take_from_bytes(body).ok()?;
        if !header.starts_with(&tag_of_head(&body[..body.len() - rest.len()])) {
            return None;
        }
        let quota = match head.quota == usual.to_parameters() {
            true => *usual,
            false => {
                AnyAlgorithm::from_parameters(head.quota).filter(|it| it.bounds(0, 0).is_some())?
            }
        };
        let level = f64::from_bits(level) as u64;
        let (widths, is_cut_short) = (lot_widths(&quota), lots.is_empty() && level != 0);
        let usage = match widths {
            None => Some(Usage { quota, word, history: History::default() })
                .filter(|_| word <= MAX_WORD),
            Some(_) if is_cut_short => quota.usage_of_lots([(word, level)].into_iter()),
            Some([gap_bytes, count_bytes]) => {
                let lots =
                    lots.chunks_exact(gap_bytes + count_bytes).map(|lot| lot.split_at(gap_bytes));
                quota.usage_of_lots(lots.scan(None, |last: &mut Option<u64>, (gap, permits)| {
                    let gap = number(gap);
                    let expiry =
                        last.map_or(word.saturating_sub(gap), |last| last.saturating_add(gap));
                    Some((*last.insert(expiry), number(permits)))
                }))
            }
        };

        let Rest { overdraft, set_aside, counted } = postcard::from_bytes(rest).ok()?;
        let mut stored =
            Self::of(Account::new(usage?), StoredFormat::Format2, *header.first_chunk()?);
        let Account { terms, refunds, set_aside: earlier, uncounted, .. } = &mut stored.account;
        *uncounted = counted.map_or(0, |counted| spent.wrapping_sub(counted) & MAX_SPENT);
        *terms = Terms::from_numbers(head.terms)?;
        (refunds.overdraft, refunds.overdraft_until) = overdraft.unwrap_or_default();
        refunds.taken_out = if widths.is_some() { 0 } else { level };
        for (usage, at) in set_aside {
            earlier.push(SetAside { usage: usage.load()?, at });
        }
        let is_whole = !(widths.is_some() && is_cut_short);
        Some(Self { is_overdrawn: overdraft.is_some(), spent, is_whole, ..stored })
    }
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
