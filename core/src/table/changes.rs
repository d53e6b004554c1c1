//! Moving keys from one quota to another, with their usage.

use core::time::Duration;
use core::{fmt, mem};

use ratecore_algorithms::{History, Standing};

use super::Table;
use super::budget::HISTORIES;
use super::rules::{Kind, MAX_OVERRIDES, Pointer, Rule, Setter};
use super::shard::MAX_KEYS_WITH_OVERRIDES;
use super::writer::Writer;
use crate::clock::{Time, nanos};
use crate::key::MAX_WIDTH;
use crate::lots::{self, Lots};
use crate::sync::{Relaxed, Release};
use crate::update::Seen;
use crate::{Algorithm, AnyAlgorithm, Decision, Nanos};

/// How to treat one key instead of by its limiter's quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Override<A> {
    /// A quota of its own.
    Quota(A),
    /// Admit everything, and count nothing. Decisions report a limit of `u64::MAX`.
    Unlimited,
    /// Deny everything.
    Blocked,
}

impl<A> Override<A> {
    /// The same treatment with its quota converted, as into an [`AnyAlgorithm`].
    pub fn map<B>(self, convert: impl FnOnce(A) -> B) -> Override<B> {
        match self {
            Self::Quota(quota) => Override::Quota(convert(quota)),
            Self::Unlimited => Override::Unlimited,
            Self::Blocked => Override::Blocked,
        }
    }
}

/// Why a quota or an override could not be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoRoom {
    /// The limiter's memory budget is spent, or the allocator failed.
    Memory,
    /// The limiter has 131,072 overrides.
    Overrides,
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("the limiter's memory budget has no room for this change"),
            Self::Overrides => write!(f, "the limiter already has {MAX_OVERRIDES} overrides"),
        }
    }
}

impl core::error::Error for NoRoom {}

impl<A: Algorithm> Table<A> {
    /// The quota of this shard's keys that have no override.
    pub(super) fn quota(&self, writer: &Writer<'_>) -> AnyAlgorithm {
        self.rules.quota(writer.generation()).unwrap_or_else(|| self.algorithm.into())
    }

    pub(crate) fn set_quota(&self, to: AnyAlgorithm, time: impl Time) -> Result<(), NoRoom> {
        let mut setter = self.rules.setter.lock();
        let first = self.algorithm.into();
        let from = self.rules.quota(setter.quota_bits).unwrap_or(first);
        if to == from {
            return Ok(());
        }
        if to.max_lots() != 0 {
            let mut room = Some(());
            self.for_each_shard(|writer| room = room.and_then(|()| self.add_histories(writer)));
            room.ok_or(NoRoom::Memory)?;
        }
        let bits = if to == first { 0 } else { self.rules.fill_other_bank(setter.quota_bits, to) };
        // Relaxed: each shard's lock publishes it.
        self.rules.changes.fetch_add(1, Relaxed);
        self.for_each_shard(|writer| {
            self.purge(writer, time);
            writer.convert_cells(|word, history| {
                let standing = Standing { algorithm: &from, word, history };
                let mut carried = History::default();
                let word = standing.carry(&to, &mut carried, time.ordered());
                *history = carried;
                word
            });
            // Each key's time is read once it is frozen, so no check has seen a later one.
            writer.restate(&self.secrets, bits, |writer, index, word| {
                match Pointer::from_word(word) {
                    Some(_) => word,
                    None => self.convert(writer, index, word, &from, &to, time.ordered()),
                }
            });
        });
        // Release pairs with the Acquire in `stamp`.
        self.rules.changes.fetch_add(1, Release);
        setter.quota_bits = bits;
        Ok(())
    }

    pub(crate) fn set_override(
        &self,
        key: &[u64],
        treatment: Override<A>,
        duration: Option<Duration>,
        time: impl Time,
    ) -> Result<(), NoRoom> {
        let mut setter = self.rules.setter.lock();
        // Each time that they have doubled, so that those of keys never seen again do not pile up.
        if self.rules.in_use() >= setter.next_purge {
            self.purge_all(&mut setter, time);
        }
        self.try_override(key, treatment, duration, time).or_else(|_| {
            self.purge_all(&mut setter, time);
            self.try_override(key, treatment, duration, time)
        })
    }

    fn try_override(
        &self,
        key: &[u64],
        treatment: Override<A>,
        duration: Option<Duration>,
        time: impl Time,
    ) -> Result<(), NoRoom> {
        let hash = self.hash(key);
        let mut writer = self.lock(key.len(), hash);
        while writer.shard.find(key, hash).is_none()
            && !writer.has_room()
            && self.make_room(&mut writer, hash, time.ordered())
        {
            drop(writer);
            writer = self.lock(key.len(), hash);
        }
        let index = match writer.shard.find(key, hash) {
            Some(index) => index,
            None if writer.shard.has_slots() && writer.books.keys < MAX_KEYS_WITH_OVERRIDES => {
                let (word, history) = writer.cell(hash);
                writer.insert(key, hash, word, history)
            }
            None => return Err(NoRoom::Memory),
        };
        let (_, current) = self.current_rule(&mut writer, index, time);
        let (algorithm, kind) = match treatment {
            Override::Quota(algorithm) => (algorithm.into(), Kind::Limited),
            Override::Unlimited => (current.algorithm(), Kind::Unlimited),
            Override::Blocked => (current.algorithm(), Kind::Blocked),
        };
        if algorithm.max_lots() != 0 {
            self.add_histories(&mut writer).ok_or(NoRoom::Memory)?;
        }
        let pointer =
            Pointer::from_word(writer.look(index).word).or_else(|| self.rules.take(&self.budget));
        let is_full = self.rules.in_use() == MAX_OVERRIDES;
        let pointer = pointer.ok_or(if is_full { NoRoom::Overrides } else { NoRoom::Memory })?;
        let until =
            duration.map_or(Nanos::MAX, |duration| time.ordered().saturating_add(nanos(duration)));
        self.move_key(
            &mut writer,
            index,
            Some((pointer, Rule { words: algorithm.to_words(), kind, until })),
            time,
        );
        Ok(())
    }

    pub(crate) fn remove_override(&self, key: &[u64], time: impl Time) -> bool {
        let hash = self.hash(key);
        let mut writer = self.lock(key.len(), hash);
        let Some(index) = writer.shard.find(key, hash) else { return false };
        self.current_rule(&mut writer, index, time);
        let has_one = Pointer::from_word(writer.look(index).word).is_some();
        if has_one {
            self.move_key(&mut writer, index, None, time);
        }
        has_one
    }

    /// The state and rule of the key in slot `index`, after ending an override whose time is up.
    pub(super) fn current_rule<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        index: usize,
        time: impl Time,
    ) -> (Seen<'a>, Rule) {
        loop {
            let slot = writer.look(index);
            let (seen, rule) = self
                .rules
                .resolve(slot)
                .unwrap_or((slot, Rule::permanent(self.algorithm.into().to_words())));
            if rule.until == Nanos::MAX || time.ordered() < rule.until {
                return (seen, rule);
            }
            self.move_key(writer, index, None, rule.until);
        }
    }

    /// What a key with this word will be told at the moment that `rule` ends.
    pub(super) fn decision_after(
        &self,
        writer: &mut Writer<'_>,
        index: usize,
        word: u64,
        rule: &Rule,
        cost: u64,
    ) -> Decision {
        let (quota, unused) = (self.quota(writer), History::default());
        let history = writer.history(index).map_or(&unused, |history| history);
        let (word, history) = self.carry(
            Standing { algorithm: &rule.algorithm(), word, history },
            &quota,
            rule.until,
        );
        self.release_history(history.capacity());
        quota.consult(word, &history, rule.until, cost).decision
    }

    /// Puts the key in slot `index` under an override, or back under its shard's quota.
    fn move_key(
        &self,
        writer: &mut Writer<'_>,
        index: usize,
        to: Option<(Pointer, Rule)>,
        time: impl Time,
    ) {
        let quota = self.quota(writer);
        let journal = self.journal(self.hash(writer.key(index, &mut [0; MAX_WIDTH])));
        writer.restate(&self.secrets, writer.generation(), |writer, at, word| {
            if at != index {
                return word;
            }
            let old = Pointer::from_word(word);
            let slot = Seen { word, ..writer.look(index) };
            let record = old.and_then(|_| self.rules.resolve(slot));
            let (word, from) =
                record.map_or((word, quota), |(seen, rule)| (seen.freeze(), rule.algorithm()));
            journal.void_receipts();
            let algorithm = to.map_or(quota, |(_, rule)| rule.algorithm());
            let word = self.convert(writer, index, word, &from, &algorithm, time.ordered());
            writer.books.overrides += u16::from(to.is_some());
            writer.books.overrides -= u16::from(old.is_some());
            if let Some((pointer, rule)) = &to {
                self.rules.write(*pointer, rule, word, &self.secrets);
                return pointer.word();
            }
            if let Some(pointer) = old {
                self.rules.give_back(pointer);
            }
            word
        });
    }

    /// Converts the frozen `word` of slot `index`, and its history.
    fn convert(
        &self,
        writer: &mut Writer<'_>,
        index: usize,
        word: u64,
        from: &AnyAlgorithm,
        to: &AnyAlgorithm,
        now: Nanos,
    ) -> u64 {
        if from == to {
            return word;
        }
        let mut unused = History::default();
        let history = writer.history(index).unwrap_or(&mut unused);
        let (word, carried) = self.carry(Standing { algorithm: from, word, history }, to, now);
        self.release_history(mem::replace(history, carried).capacity());
        word
    }

    /// Without room in the budget, the new history is blurred.
    fn carry(
        &self,
        standing: Standing<'_, AnyAlgorithm, Lots>,
        to: &AnyAlgorithm,
        now: Nanos,
    ) -> (u64, History<Lots>) {
        let mut history = History::default();
        if let lots @ 2.. = standing.lots_needed(to, now) {
            self.grow_history(&mut history, lots);
        }
        (standing.carry(to, &mut history, now), history)
    }

    pub(super) fn release_history(&self, capacity: usize) {
        if let bytes @ 1.. = lots::heap_bytes(capacity) {
            self.budget.release(HISTORIES, bytes);
        }
    }

    /// Ends the overrides whose time is up.
    fn purge_all(&self, setter: &mut Setter, time: impl Time) {
        self.for_each_shard(|writer| self.purge(writer, time));
        setter.next_purge = (2 * self.rules.in_use()).max(64);
    }

    fn purge<'a>(&'a self, writer: &mut Writer<'a>, time: impl Time) {
        if writer.books.overrides != 0 {
            for index in writer.shard.occupied().iter() {
                self.current_rule(writer, index, time);
            }
        }
    }
}
