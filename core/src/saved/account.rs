//! A saved account, all of it in numbers.
//!
//! ```text
//! account: usage | treatment, until | paused until | overdraft, until | uncounted | count | usage, at | ...
//! usage:   0 for the header's quota, or 1 and six parameters | word | if the word is not enough, count and lots
//! lot:     how much later it expires than the one before | permits
//! ```
//!
//! Receipts do not outlive their process, so nothing else that bears on refunds is kept.

use alloc::vec::Vec;
use std::io::{Read, Write};

use ratecore_algorithms::{Account, Lot, Refunds, SetAside, Shape, Terms, Usage, WallAnchor};

use super::frames::{FrameReader, FrameWriter};
use super::{RestoreError, usage_of_word};
use crate::clock::Wall;
use crate::store::LoadedAccount;
use crate::{Algorithm, AnyAlgorithm};

/// An era in which no receipt has been voided.
const FIRST_ERA: u64 = 2;

/// The header's quota, and the last few others, which are slow to make again for each key.
pub(super) struct Quotas {
    pub(super) own: AnyAlgorithm,
    anchor: Option<WallAnchor>,
    recent: Vec<([u64; 6], AnyAlgorithm)>,
}

impl Quotas {
    const RECENT: usize = 16;

    pub(super) fn new(own: AnyAlgorithm, wall: &Wall) -> Self {
        Self { own: wall.anchored(own), anchor: wall.anchor(), recent: Vec::new() }
    }

    fn read(&mut self, input: &mut FrameReader<impl Read>) -> Result<AnyAlgorithm, RestoreError> {
        if input.numbers()? == [0] {
            return Ok(self.own);
        }
        let parameters = input.numbers()?;
        if let Some((_, quota)) = self.recent.iter().find(|(known, _)| *known == parameters) {
            return Ok(*quota);
        }
        let quota = AnyAlgorithm::from_parameters(parameters).ok_or(RestoreError::UnknownQuota)?;
        let quota = self.anchor.map_or(quota, |anchor| quota.anchored(anchor));
        self.recent.truncate(Self::RECENT - 1);
        self.recent.insert(0, (parameters, quota));
        Ok(quota)
    }
}

pub(super) fn write(
    out: &mut FrameWriter<impl Write>,
    account: &LoadedAccount,
    own: &AnyAlgorithm,
) {
    let Account { usage, set_aside, uncounted, terms, refunds, .. } = account;
    write_usage(out, usage, own);
    out.numbers(terms.to_numbers());
    out.numbers([refunds.overdraft, refunds.overdraft_until, *uncounted, set_aside.len() as u64]);
    for SetAside { usage, at } in set_aside {
        write_usage(out, usage, own);
        out.numbers([*at]);
    }
}

pub(super) fn read(
    input: &mut FrameReader<impl Read>,
    quotas: &mut Quotas,
) -> Result<LoadedAccount, RestoreError> {
    let mut account = Account::new(read_usage(input, quotas)?);
    account.terms = Terms::from_numbers(input.numbers()?).ok_or(RestoreError::Damaged)?;
    let [overdraft, overdraft_until, uncounted, set_aside] = input.numbers()?;
    for _ in 0..set_aside {
        let (usage, [at]) = (read_usage(input, quotas)?, input.numbers()?);
        account.set_aside.push(SetAside { usage, at });
        account.uncounted = uncounted;
    }
    if set_aside != 0 || overdraft != 0 {
        let matters_until = account.set_aside_until().max(overdraft_until).max(1);
        account.refunds =
            Refunds { era: FIRST_ERA, taken_out: 0, overdraft, overdraft_until, matters_until };
    }
    Ok(account)
}

fn write_usage(out: &mut FrameWriter<impl Write>, usage: &Usage<Vec<Lot>>, own: &AnyAlgorithm) {
    let Usage { quota, word, history } = usage;
    match quota.id() == own.id() {
        true => out.numbers([0]),
        false => out.numbers([1].into_iter().chain(quota.to_parameters())),
    }
    out.numbers([*word]);
    if quota.shape() == Shape::Word {
        return;
    }
    out.numbers([history.lots().len() as u64]);
    history.lots().fold(0, |before, (expiry, permits)| {
        out.numbers([expiry - before, permits]);
        expiry
    });
}

fn read_usage(
    input: &mut FrameReader<impl Read>,
    quotas: &mut Quotas,
) -> Result<Usage<Vec<Lot>>, RestoreError> {
    let (quota, [word]) = (quotas.read(input)?, input.numbers()?);
    let longest_gap = match quota.shape() {
        Shape::Word => return usage_of_word(quota, word),
        Shape::Counters(_) => u64::MAX,
        Shape::Log { span } => span,
    };
    let [count] = input.numbers()?;
    if count > quota.max_lots() as u64 {
        return Err(RestoreError::Damaged);
    }
    let (mut lots, mut expiry) = (Vec::with_capacity(count as usize), 0_u64);
    for _ in 0..count {
        let [gap, permits] = input.numbers()?;
        if gap > longest_gap && !lots.is_empty() {
            return Err(RestoreError::Damaged);
        }
        expiry = expiry.saturating_add(gap);
        lots.push((expiry, permits));
    }
    let usage = quota.usage_of_lots(lots.iter().copied()).and_then(|usage| usage.with_word(word));
    usage.filter(|usage| usage.history.permits() <= quota.limit()).ok_or(RestoreError::Damaged)
}
