//! Writing every live key out while checks go on, and taking keys in again.

use alloc::vec::Vec;
use core::time::Duration;
use std::io::{self, Write};

use ratecore_algorithms::{MAX_WORD, Shape, Terms, Usage};

use super::accounts::IfAbsent;
use super::overflow::Hold;
use super::pool::{BLOCK_WORDS, Priority};
use super::{Hashed, LoadedAccount, Secrets, Slot, Store};
use crate::key::WIDTHS;
use crate::saved::{Header, Saver, State, TableHeader};
use crate::sync::Relaxed;
use crate::{Algorithm, AnyAlgorithm, Nanos};

impl Store {
    /// The quota of keys that have no override or plan.
    pub(crate) fn own_quota(&self) -> AnyAlgorithm {
        self.quota(self.lock(WIDTHS[0], 0).quota())
    }

    /// A shard is locked only while its keys and their words are copied. A key that has more than a
    /// word is then frozen alone, and nothing is held while `out` is written to.
    pub(crate) fn save(
        &self,
        out: impl Write,
        (now, date): (Nanos, Option<Duration>),
    ) -> io::Result<()> {
        let _one_quota = self.changing_quota.lock();
        let table = TableHeader {
            digest_key: self.secrets.digest_key,
            hash_key: self.secrets.hash_key,
            bytes: (self.pool.stock.lock().blocks_in_use() * BLOCK_WORDS * size_of::<u64>()) as u64,
        };
        let header = Header::new((now, date), &self.wall, Some(table), self.own_quota());
        let mut saver = Saver::start(out, &header)?;
        let (mut rows, mut others) = (Vec::new(), Vec::new());
        for width in WIDTHS {
            let mut next = Some(0);
            while let Some(hash) = next {
                next = self.copy_shard((width, hash), now, &mut rows, &mut others);
                saver.words(width, &rows)?;
                for key in others.chunks_exact(width) {
                    if let Some(account) = self.copy_account(key, now) {
                        saver.account(key, &account)?;
                    }
                }
            }
        }
        saver.finish()
    }

    /// Fills `rows` with each live key whose word is its whole account, and that word, and `others`
    /// with the other live keys. Returns the next shard's first hash.
    fn copy_shard(
        &self,
        (width, hash): (usize, u64),
        now: Nanos,
        rows: &mut Vec<u64>,
        others: &mut Vec<u64>,
    ) -> Option<u64> {
        rows.clear();
        others.clear();
        let writer = self.lock(width, hash);
        let test = self.idle_test(&writer, now);
        // A record stays even if it seems idle, since its override may yet end into a slower plan.
        let is_live = |slot: Slot<'_>| slot.record().is_some() || !self.seems_idle(slot, &test);
        for (slot, key) in writer.slots().filter(|&(slot, _)| is_live(slot)) {
            let key = key.iter().map(|word| word.load(Relaxed));
            match slot.seen.word <= MAX_WORD && test.quota.shape() == Shape::Word {
                true => rows.extend(key.chain([slot.seen.word])),
                false => others.extend(key),
            }
        }
        writer.hash_after(hash)
    }

    fn copy_account(&self, key: &[u64], now: Nanos) -> Option<LoadedAccount> {
        let mut account = None;
        // A verb that changes nothing needs no room.
        let _ = self.update(self.hashed(key), IfAbsent::Skip, &|| now, &mut |entry| {
            let emptied = LoadedAccount::new(Usage::fresh(entry.quota));
            account = Some(core::mem::replace(&mut entry.account, emptied));
            false
        });
        account
    }

    /// Prepares an empty store for the keys that `table` had at the time `saved`.
    pub(crate) fn take_over(&mut self, table: TableHeader, saved: Nanos) {
        // With the saved hash secret, keys arrive shard by shard, which suits the cache. If they may not
        // all fit, that would leave no memory for the last shards.
        let will_fit = table.bytes <= self.budget() as u64 / 4 * 3;
        let hash_key = if will_fit { table.hash_key } else { self.secrets.hash_key };
        self.secrets = Secrets::of(hash_key, table.digest_key);
        // Every shard descends from this one. Keys that were idle by then have been left out.
        self.lock(WIDTHS[0], 0).meta.forgotten_until = saved;
    }

    /// Says whether there was room. If not, the key's cell stands for its usage.
    #[inline]
    pub(crate) fn take_in(&self, key: Hashed<'_>, state: &State, now: Nanos) -> bool {
        let mut writer = self.lock(key.words.len(), key.hash);
        while !writer.has_room() && self.make_room(&mut writer, key.hash, now) {
            drop(writer);
            writer = self.lock(key.words.len(), key.hash);
        }
        // A key is saved twice if its shard merged with the next meanwhile.
        if writer.shard.find(key).is_some() {
            return true;
        }
        let of_word;
        let account = match *state {
            State::Word(word) if writer.has_room() => {
                writer.occupy(writer.vacancy(key.hash), key, word);
                return true;
            }
            State::Word(word) => {
                of_word = LoadedAccount::new(Usage { word, ..Usage::fresh(self.quota(None)) });
                &of_word
            }
            State::Account(ref account) => account,
        };
        let (has_room, priority) = match account.terms == Terms::default() {
            true => (writer.has_room(), Priority::Newcomer),
            false => (writer.has_any_room(), Priority::Change),
        };
        if has_room && self.insert(&mut writer, key, (account, false), priority).is_ok() {
            return true;
        }
        let hold = Hold { permits: account.usage.in_use(now), until: account.usage.idle_at() };
        writer.meta.overflow.cell_mut(key.hash, hold.until).cover(hold, now);
        false
    }
}
