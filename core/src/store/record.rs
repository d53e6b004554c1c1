//! A record: the node of a key that is more than a state under its shard's quota.
//!
//! ```text
//! record:    word XOR mask | mask and flags | quota, next | override's end | notes.. | side..
//! set aside: word          | mask, unused   | quota, next | when           | side..
//! ```
//!
//! A key without an override has its quota's id in place of the end, which spares a check under a
//! plan the look into the quota's node.
//!
//! The notes are there only if a flag says so. They hold the key's [`Refunds`], its pause, and
//! the permits that have yet to be added to the usages that it has set aside. `next` leads to those.
//!
//! Only the state, the refunds and that count change in place, while the word is frozen. Anything
//! else takes a new record with a new secret mask, so the mask vouches for a record as a generation
//! does for a shard.

use alloc::vec::Vec;

use ratecore_algorithms::{
    Account, History, Lot, Lots, Refunds, Room, SetAside, Shape, Terms, Usage,
};

use super::accounts::Held;
use super::pool::Priority;
use super::slabs::Size;
use super::{Node, Slot, Store, log};
use crate::state::{FROZEN, Seen, Side};
use crate::sync::{Acquire, AtomicU64, Relaxed, Release};
use crate::{Algorithm, AnyAlgorithm, Nanos, Override};

const FIXED_WORDS: usize = 4;
const NOTE_WORDS: usize = 8;
const REFUND_WORDS: usize = 5;
const PAUSED_UNTIL: usize = 5;
const UNCOUNTED: usize = 6;
const CATCH_UP_AT: usize = 7;

const MASK: usize = 1;
const LINKS: usize = 2;
const TIME: usize = 3;

const TREATMENT: u64 = 3;
const HAS_OWN_QUOTA: u64 = 1;
const IS_BLOCKED: u64 = 3;
const HAS_NOTES: u64 = 4;
const IS_QUEUED: u64 = 8;
const IS_PAUSED: u64 = 16;
const HAS_SET_ASIDE: u64 = 32;
const FLAGS: u64 = 63;
/// Set for the two treatments that decide without the state.
const IS_UNLIMITED_OR_BLOCKED: u64 = 2;

/// An account as the store loads it.
pub(crate) type LoadedAccount = Account<Vec<Lot>>;

/// The words that a state under `quota` needs beside its own.
#[inline(always)]
pub(crate) fn side_words(quota: &impl Algorithm) -> usize {
    match quota.shape() {
        Shape::Word => 0,
        Shape::Counters(words) => words,
        Shape::Log { .. } => log::SIDE_WORDS,
    }
}

/// A record as it was just loaded.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// Its side words run on to the end of the block.
    pub(crate) seen: Seen<'a>,
    pub(crate) quota: Node,
    end_or_id: u64,
    paused_until: Nanos,
    fixed: &'a [AtomicU64; FIXED_WORDS],
    notes: Option<&'a [AtomicU64; NOTE_WORDS]>,
}

impl Record<'_> {
    #[inline(always)]
    pub(crate) fn terms(&self) -> Terms {
        let treatment = treatment(self.seen.mask);
        let until = treatment.map_or(0, |_| self.end_or_id);
        Terms { treatment, until, paused_until: self.paused_until }
    }

    /// When the key's override ends, if that gave it its quota. It is quicker than the whole terms.
    #[inline(always)]
    pub(crate) fn own_quota_until(&self) -> Option<Nanos> {
        (self.seen.mask & TREATMENT == HAS_OWN_QUOTA).then_some(self.end_or_id)
    }

    /// When the key's block ends, if it has one and no pause or waiters.
    #[inline(always)]
    pub(crate) fn blocked_until(&self) -> Option<Nanos> {
        let flags = self.seen.mask & (TREATMENT | IS_PAUSED | IS_QUEUED);
        (flags == IS_BLOCKED).then_some(self.end_or_id)
    }

    /// The id of the key's quota, unless the key has an override.
    #[inline(always)]
    pub(crate) fn quota_id(&self) -> Option<u64> {
        (self.seen.mask & TREATMENT == 0).then_some(self.end_or_id)
    }

    /// Whether the key has waiters.
    #[inline(always)]
    pub(crate) fn is_queued(&self) -> bool {
        self.seen.mask & IS_QUEUED != 0
    }

    /// Whether its state decides alone: it has no waiters, pause, block or unlimited spell, and
    /// nothing set aside.
    #[inline(always)]
    pub(crate) fn is_simple(&self) -> bool {
        self.seen.mask & (IS_QUEUED | IS_PAUSED | IS_UNLIMITED_OR_BLOCKED | HAS_SET_ASIDE) == 0
    }

    /// Where to count what the key spends, if it has set usage aside. Change it only while frozen.
    #[inline(always)]
    pub(crate) fn uncounted(&self) -> Option<&AtomicU64> {
        self.notes.filter(|_| self.seen.mask & HAS_SET_ASIDE != 0).map(|notes| &notes[UNCOUNTED])
    }

    /// From then on, the whole account must be loaded before the key spends.
    #[inline(always)]
    pub(crate) fn catch_up_at(&self) -> Nanos {
        self.notes.map_or(Nanos::MAX, |notes| notes[CATCH_UP_AT].load(Acquire))
    }

    #[inline(always)]
    pub(crate) fn has_notes(&self) -> bool {
        self.notes.is_some()
    }

    /// Whether all that has been loaded with Acquire since the record was belongs to it, and it
    /// belonged to `slot`.
    #[inline(always)]
    pub(crate) fn is_current(&self, slot: Slot<'_>) -> bool {
        // The slot is read between two reads of the mask, so it pointed to this very record.
        let is_pointed_to = slot.seen.cell.load(Acquire) == slot.seen.word ^ slot.seen.mask;
        is_pointed_to && self.fixed[MASK].load(Relaxed) == self.seen.mask
    }

    /// The refunds as they are now, which for a frozen record is how they stay.
    #[inline(always)]
    pub(crate) fn load_refunds(&self) -> Refunds {
        let Some([notes @ .., _, _, _]) = self.notes else { return Refunds::default() };
        let [era, taken_out, overdraft, overdraft_until, matters_until] =
            notes.each_ref().map(|word| word.load(Acquire));
        Refunds { era, taken_out, overdraft, overdraft_until, matters_until }
    }

    /// The record must be frozen, and have notes.
    #[inline]
    pub(crate) fn store_refunds(&self, refunds: &Refunds) {
        store(self.notes.map_or(&[], |notes| notes), refund_words(refunds));
    }
}

fn refund_words(refunds: &Refunds) -> [u64; REFUND_WORDS] {
    let Refunds { era, taken_out, overdraft, overdraft_until, matters_until } = *refunds;
    [era, taken_out, overdraft, overdraft_until, matters_until]
}

fn store(cells: &[AtomicU64], words: impl IntoIterator<Item = u64>) {
    cells.iter().zip(words).for_each(|(cell, word)| cell.store(word, Release));
}

/// The nodes for a record and for what it has set aside, each with the node of its quota.
pub(super) struct Reserved {
    record: (Node, Node),
    set_aside: Vec<(Node, Node)>,
}

impl Store {
    /// The record in `node`. Unless its key is frozen, it means nothing until it is known to be
    /// [current](Record::is_current).
    #[inline(always)]
    pub(crate) fn record(&self, node: Node) -> Option<Record<'_>> {
        let (fixed, rest) = self.pool.try_words(node)?.split_first_chunk::<FIXED_WORDS>()?;
        let mask = fixed[MASK].load(Acquire);
        let (notes, side) = match mask & HAS_NOTES {
            0 => (None, rest),
            _ => rest.split_first_chunk().map(|(notes, side)| (Some(notes), side))?,
        };
        Some(Record {
            seen: Seen::load(&fixed[0], mask, Side(side)),
            quota: Node::from_word(fixed[LINKS].load(Acquire))?,
            end_or_id: fixed[TIME].load(Acquire),
            paused_until: notes
                .filter(|_| mask & IS_PAUSED != 0)
                .map_or(0, |notes: &[_; NOTE_WORDS]| notes[PAUSED_UNTIL].load(Acquire)),
            fixed,
            notes,
        })
    }

    /// The account in a frozen record whose word is `word`.
    pub(super) fn load_record(&self, record: &Record<'_>, word: u64) -> LoadedAccount {
        let usage = self.load_usage(self.quota(Some(record.quota)), word, record.seen.side);
        let mut account = Account::new(usage);
        (account.terms, account.refunds) = (record.terms(), record.load_refunds());
        account.uncounted = record.uncounted().map_or(0, |permits| permits.load(Relaxed));
        account.set_aside.extend(self.set_aside(record).map(|(_, quota, words)| SetAside {
            usage: self.load_usage(
                self.quota(quota),
                words[0].load(Relaxed),
                Side(&words[FIXED_WORDS..]),
            ),
            at: words[TIME].load(Relaxed),
        }));
        account
    }

    /// The node, the quota and the words of each usage that a frozen record has set aside. Each
    /// node may be freed once it has been given.
    fn set_aside<'a>(
        &'a self,
        record: &Record<'_>,
    ) -> impl Iterator<Item = (Node, Option<Node>, &'a [AtomicU64])> + use<'a> {
        let mut links = record.fixed[LINKS].load(Relaxed);
        core::iter::from_fn(move || {
            let node = Node::from_word(links >> 32)?;
            let words = self.pool.words(node);
            links = words[LINKS].load(Relaxed);
            Some((node, Node::from_word(links), words))
        })
    }

    /// The side words and the quota of each of those usages.
    pub(super) fn set_aside_states<'a>(
        &'a self,
        record: &Record<'_>,
    ) -> impl Iterator<Item = (Side<'a>, AnyAlgorithm)> + use<'a> {
        self.set_aside(record)
            .map(|(_, quota, words)| (Side(&words[FIXED_WORDS..]), self.quota(quota)))
    }

    /// Frees a record that is frozen for good, with all that it holds. Returns the nodes freed.
    pub(super) fn free_record(&self, node: Node, record: &Record<'_>) -> usize {
        self.free_set_aside(record) + self.free_state(node, Some(record.quota), record.seen.side)
    }

    fn free_set_aside(&self, record: &Record<'_>) -> usize {
        let free = |(node, quota, words): (_, _, &[_])| {
            self.free_state(node, quota, Side(&words[FIXED_WORDS..]))
        };
        self.set_aside(record).map(free).sum()
    }

    fn free_state(&self, node: Node, quota: Option<Node>, side: Side<'_>) -> usize {
        let freed = self.free_usage(&self.quota(quota), side);
        self.pool.free_node(node);
        self.release_quota(quota);
        1 + freed
    }

    /// Moves a frozen record's nodes to lower slabs where there is room, and returns where it now
    /// is. Its cell must be abandoned if that differs.
    pub(super) fn move_record_down(&self, node: Node, record: &Record<'_>, word: u64) -> Node {
        let mut links = &record.fixed[LINKS];
        while let Some(next) = Node::from_word(links.load(Relaxed) >> 32) {
            let moved = self.pool.move_down(next);
            let quota = links.load(Relaxed) & u64::from(u32::MAX);
            links.store(quota | Node::to_word(Some(moved)) << 32, Release);
            links = &self.pool.words(moved)[LINKS];
        }
        let moved = self.pool.move_down(node);
        if moved != node {
            let mask = self.new_mask(record.seen.mask & FLAGS);
            store(self.pool.words(moved), [word ^ mask, mask]);
        }
        moved
    }

    /// Takes the nodes that a record of `account` needs, so that writing it cannot fail.
    pub(super) fn reserve_record(
        &self,
        account: &LoadedAccount,
        priority: Priority,
    ) -> Option<Reserved> {
        let reserve = |quota: &AnyAlgorithm, notes: usize| {
            let shared = self.share_quota(quota, priority)?;
            let size = Size::movable(FIXED_WORDS + notes + side_words(quota));
            let node = self.pool.take_node(size, priority);
            node.is_none().then(|| self.release_quota(Some(shared)));
            Some((node?, shared))
        };
        let record =
            reserve(&account.usage.quota, if has_notes(account) { NOTE_WORDS } else { 0 })?;
        let set_aside = account.set_aside.iter().map_while(|it| reserve(&it.usage.quota, 0));
        let set_aside = Vec::from_iter(set_aside);
        if set_aside.len() == account.set_aside.len() {
            return Some(Reserved { record, set_aside });
        }
        for (node, quota) in set_aside.into_iter().chain([record]) {
            self.pool.free_node(node);
            self.release_quota(Some(quota));
        }
        None
    }

    /// Returns the record's node. Storing a pointer to it with Release publishes it.
    pub(super) fn write_record(
        &self,
        nodes: Reserved,
        account: &LoadedAccount,
        is_queued: bool,
    ) -> Node {
        let links = |quota, next| Node::to_word(Some(quota)) | Node::to_word(next) << 32;
        let mut next = None;
        for (&(node, quota), earlier) in nodes.set_aside.iter().zip(&account.set_aside).rev() {
            let words = self.pool.words(node);
            let word = self.write_usage(&earlier.usage, Side(&words[FIXED_WORDS..]));
            // A stale reader may take this for a record, and must never see one mask here twice.
            store(words, [word, self.new_mask(0), links(quota, next), earlier.at]);
            next = Some(node);
        }

        let ((node, quota), mut flags) = (nodes.record, flags(account, is_queued));
        let (words, mut side) = (self.pool.words(node), FIXED_WORDS);
        if has_notes(account) {
            store(&words[side..], note_words(account));
            (flags, side) = (flags | HAS_NOTES, side + NOTE_WORDS);
        }
        let (word, mask) =
            (self.write_usage(&account.usage, Side(&words[side..])), self.new_mask(flags));
        store(&words[LINKS..], [links(quota, next), end_or_id(account)]);
        // The mask goes last, so that a reader who sees it sees the whole record.
        store(words, [word ^ mask, mask]);
        node
    }

    /// Stores `account` in the record that the key has, for lack of room for a new one. That works
    /// if the quota stays, and nothing is added.
    pub(super) fn overwrite(
        &self,
        held: &mut Held<'_>,
        account: &LoadedAccount,
        is_queued: bool,
    ) -> Option<()> {
        let (_, record, state) = held.record.as_mut()?;
        let is_same_quota = self.quota_id_in(record.quota) == Some(account.usage.quota.id());
        if !is_same_quota || has_notes(account) && !record.has_notes() {
            return None;
        }
        // There is no room to change the usages that are set aside, except to drop them all.
        if account.set_aside.is_empty() {
            self.free_set_aside(record);
            record.fixed[LINKS].store(Node::to_word(Some(record.quota)), Release);
        }
        if let Some(notes) = record.notes {
            store(notes, note_words(account));
        }
        self.free_usage(&account.usage.quota, record.seen.side);
        state.0.word = self.write_usage(&account.usage, record.seen.side);
        state.0.mask = self.new_mask(flags(account, is_queued) | record.seen.mask & HAS_NOTES);
        record.fixed[TIME].store(end_or_id(account), Release);
        store(record.fixed, [FROZEN ^ state.0.mask, state.0.mask]);
        Some(())
    }

    fn new_mask(&self, flags: u64) -> u64 {
        self.secrets.hash(&[self.records_made.fetch_add(1, Relaxed) as u64, 0, 0]) & !FLAGS | flags
    }

    /// The usage in a frozen state.
    pub(super) fn load_usage(
        &self,
        quota: AnyAlgorithm,
        word: u64,
        side: Side<'_>,
    ) -> Usage<Vec<Lot>> {
        let (word, history) = match quota.shape() {
            Shape::Word => (word, History::default()),
            Shape::Counters(_) => quota.read_counters(word, &side),
            Shape::Log { span } => {
                let lots = self.open_log(side, quota.limit(), span).lots();
                (word, History::from_lots(Vec::for_lots(lots.clone().count()), lots))
            }
        };
        Usage { quota, word, history }
    }

    /// Writes the side words, and returns the word. Without memory, a log is written coarser.
    pub(super) fn write_usage(&self, usage: &Usage<Vec<Lot>>, mut side: Side<'_>) -> u64 {
        let Usage { quota, word, history } = usage;
        match quota.shape() {
            Shape::Word => *word,
            Shape::Counters(_) => quota.write_counters(*word, history, &mut side),
            Shape::Log { span } => {
                let mut log = self.new_log(side, quota.limit(), span);
                log.use_reserve();
                history.lots().for_each(|(expiry, permits)| log.add(expiry, permits));
                log.save();
                *word
            }
        }
    }

    /// Frees the nodes behind a frozen state, and says how many they were.
    #[inline]
    pub(super) fn free_usage(&self, quota: &AnyAlgorithm, side: Side<'_>) -> usize {
        match quota.shape() {
            Shape::Log { span } => self.open_log(side, quota.limit(), span).clear(),
            _ => 0,
        }
    }
}

fn end_or_id(account: &LoadedAccount) -> u64 {
    account.terms.treatment.map_or(account.usage.quota.id(), |_| account.terms.until)
}

fn has_notes(account: &LoadedAccount) -> bool {
    account.refunds != Refunds::default() || account.terms.paused_until != 0
}

fn note_words(account: &LoadedAccount) -> impl Iterator<Item = u64> {
    let rest = [account.terms.paused_until, account.uncounted, account.catch_up_at()];
    refund_words(&account.refunds).into_iter().chain(rest)
}

/// All but [`HAS_NOTES`].
fn flags(account: &LoadedAccount, is_queued: bool) -> u64 {
    let Terms { treatment: wanted, paused_until, .. } = account.terms;
    let flag = |flag, is_set| if is_set { flag } else { 0 };
    let treatment = (0..4).find(|&bits| treatment(bits) == wanted).unwrap_or(0);
    treatment
        | flag(IS_QUEUED, is_queued)
        | flag(IS_PAUSED, paused_until != 0)
        | flag(HAS_SET_ASIDE, !account.set_aside.is_empty())
}

/// What the two lowest flags stand for.
#[inline(always)]
fn treatment(flags: u64) -> Option<Override<()>> {
    match flags & TREATMENT {
        0 => None,
        HAS_OWN_QUOTA => Some(Override::Quota(())),
        2 => Some(Override::Unlimited),
        _ => Some(Override::Blocked),
    }
}
