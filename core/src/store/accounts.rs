//! Applying a verb to a key's whole account: freeze the key, load the account, and store it again.
//!
//! This serves every verb and every kind of key. It takes no shard lock unless the key is new.

use ratecore_algorithms::{Account, Shape};

use super::pool::Priority;
use super::rebuild::Effort;
use super::record::LoadedAccount;
use super::shard::{pointer_to, record_in};
use super::{Hashed, NoRoom, Node, Now, Record, Slot, Store, side_words};
use crate::state::{FROZEN, Frozen, Side};
use crate::sync::{Backoff, Relaxed};
use crate::{Algorithm, AnyAlgorithm, Nanos};

/// A key's account and its surroundings, as a verb gets them to change.
pub(crate) struct Entry {
    pub(crate) account: LoadedAccount,
    /// Whether the key has waiters.
    pub(crate) is_queued: bool,
    /// The limiter's quota.
    pub(crate) quota: AnyAlgorithm,
    pub(crate) now: Nanos,
}

/// Applies a verb, and says whether it changed anything. It may be called again on a fresh entry.
pub(crate) type AccountChange<'a> = &'a mut dyn FnMut(&mut Entry) -> bool;

/// What a verb does with a key that has no slot.
#[derive(Clone, Copy)]
pub(crate) enum IfAbsent<'a> {
    Skip,
    /// Gives it an account under this plan, or else under the limiter's quota.
    Add(Option<&'a AnyAlgorithm>),
}

/// A key that this thread has to itself: its slot, and its record if it has one.
pub(super) struct Held<'a> {
    /// Declared first, so that it thaws before the slot lets anyone else free it.
    pub(super) record: Option<(Node, Record<'a>, Frozen<'a>)>,
    pub(super) slot: Frozen<'a>,
}

impl<'a> Held<'a> {
    /// Thaws the record.
    pub(super) fn into_slot(self) -> Frozen<'a> {
        drop(self.record);
        self.slot
    }
}

impl Store {
    /// Applies `verb` to `key`. On an error nothing has changed.
    pub(crate) fn update(
        &self,
        key: Hashed<'_>,
        if_absent: IfAbsent<'_>,
        now: Now<'_>,
        verb: AccountChange<'_>,
    ) -> Result<(), NoRoom> {
        let (backoff, mut may_reclaim) = (Backoff::new(), true);
        loop {
            let outcome = match self.look(key) {
                Some(slot) if slot.seen.word == FROZEN => None,
                Some(slot) => self.update_slot(slot, now, verb),
                None => self.update_absent(key, if_absent, now, verb).map(|outcome| {
                    // The verb has run and was not stored, and reclaiming then dropped the key.
                    let is_lost = !may_reclaim && matches!(if_absent, IfAbsent::Skip);
                    if is_lost { Err(NoRoom::Memory) } else { outcome }
                }),
            };
            match outcome {
                Some(Err(_)) if may_reclaim && self.reclaim(now(), &mut { Effort::ONE_CALL }) => {
                    may_reclaim = false;
                }
                Some(outcome) => return outcome,
                None => backoff.snooze(),
            }
        }
    }

    /// Returns `None` if the slot has changed.
    fn update_slot(
        &self,
        slot: Slot<'_>,
        now: Now<'_>,
        verb: AccountChange<'_>,
    ) -> Option<Result<(), NoRoom>> {
        let mut held = self.hold(slot.seen.freeze()?);
        // The shard cannot leave its quota until this key thaws.
        let quota = self.quota(slot.quota());
        let (account, is_queued) = self.load(&held, &quota);
        let mut entry = Entry { account, is_queued, quota, now: now() };
        if !verb(&mut entry) {
            return Some(Ok(()));
        }
        let Entry { account, is_queued, .. } = &entry;
        // Writing a slot's counters afresh could bring back a word that a stalled thread has read
        // beside the old ones. A new generation, or a record, has a mask that rules that out.
        let may_use_slot = !matches!(quota.shape(), Shape::Counters(_));
        let home = may_use_slot.then_some(&quota);
        if self.store(&mut held, &quota, (account, *is_queued), home).is_ok() {
            return Some(Ok(()));
        }
        // A record would add only what refunds need to know. With no room for one, void the
        // receipts instead.
        let mut bare = Account::new(account.usage.clone());
        (bare.terms, bare.set_aside) = (account.terms, account.set_aside.clone());
        if !fits_slot(&bare, *is_queued, &quota, held.slot.0.side) {
            return Some(Err(NoRoom::Memory));
        }
        self.voidings.fetch_add(1, Relaxed);
        Some(self.store(&mut held, &quota, (&bare, false), Some(&quota)))
    }

    /// Takes the record too, if the frozen slot points to one.
    pub(super) fn hold<'a>(&'a self, slot: Frozen<'a>) -> Held<'a> {
        let record = record_in(slot.0.word).and_then(|node| {
            let record = self.record(node)?;
            Some((node, record, record.seen.seize()))
        });
        Held { record, slot }
    }

    /// The account of a key whose shard is under `quota`, and whether the key has waiters.
    pub(super) fn load(&self, held: &Held<'_>, quota: &AnyAlgorithm) -> (LoadedAccount, bool) {
        match &held.record {
            Some((_, record, state)) => {
                (self.load_record(record, state.0.word), record.is_queued())
            }
            None => {
                (Account::new(self.load_usage(*quota, held.slot.0.word, held.slot.0.side)), false)
            }
        }
    }

    /// Replaces what a key holds under `quota`. The account goes in the slot itself if it is a
    /// plain one under `home`. On an error nothing has changed.
    pub(super) fn store(
        &self,
        held: &mut Held<'_>,
        quota: &AnyAlgorithm,
        (account, is_queued): (&LoadedAccount, bool),
        home: Option<&AnyAlgorithm>,
    ) -> Result<(), NoRoom> {
        let side = held.slot.0.side;
        let nodes = match home.is_some_and(|home| fits_slot(account, is_queued, home, side)) {
            true => None,
            false => match self.reserve_record(account, Priority::Change) {
                None => return self.overwrite(held, account, is_queued).ok_or(NoRoom::Memory),
                nodes => nodes,
            },
        };
        self.empty(held, quota);
        held.slot.0.word = match nodes {
            Some(nodes) => pointer_to(self.write_record(nodes, account, is_queued)),
            None => self.write_usage(&account.usage, side),
        };
        Ok(())
    }

    /// Frees the nodes of a key whose shard is under `quota`, and says how many they were. The slot
    /// must then get a new word, or be abandoned.
    #[inline]
    pub(super) fn empty(&self, held: &mut Held<'_>, quota: &AnyAlgorithm) -> usize {
        match held.record.take() {
            Some((node, record, state)) => {
                state.abandon();
                self.free_record(node, &record)
            }
            None => self.free_usage(quota, held.slot.0.side),
        }
    }
}

/// Whether a slot with these side words can hold all of `account`, in a shard under `quota`.
pub(super) fn fits_slot(
    account: &LoadedAccount,
    is_queued: bool,
    quota: &AnyAlgorithm,
    side: Side<'_>,
) -> bool {
    account.is_plain()
        && account.set_aside.is_empty()
        && !is_queued
        && account.usage.quota.id() == quota.id()
        && side_words(quota) <= side.0.len()
}
