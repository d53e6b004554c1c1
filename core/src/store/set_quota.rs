//! Changing the limiter's quota, a shard at a time while checks go on.

use ratecore_algorithms::{Account, Usage};

use super::accounts::Held;
use super::overflow::Hold;
use super::pool::Priority;
use super::rebuild::{Effort, Moving};
use super::record::LoadedAccount;
use super::writer::Writer;
use super::{Layout, NoRoom, Node, Now, Shard, Store};
use crate::key::MAX_WIDTH;
use crate::sync::Relaxed;
use crate::{Algorithm, AnyAlgorithm, Nanos};

impl Store {
    /// On an error, the old quota stays.
    pub(crate) fn set_quota(&self, to: &AnyAlgorithm, now: Now<'_>) -> Result<(), NoRoom> {
        let _one_at_a_time = self.changing_quota.lock();
        let shared = match to.id() == self.first.id() {
            true => None,
            false => Some(self.share_quota(to, Priority::Change).ok_or(NoRoom::Memory)?),
        };
        let mut room = Ok(());
        self.for_each_shard(|writer, hash| {
            room = room.and_then(|()| self.fit(writer, hash, to, now()));
        });
        if room.is_ok() {
            // New shards take their quota from the stub, so that goes first.
            let stub = self.pool.arena.block(0);
            if let Some(meta) = stub.meta() {
                let stub = Shard { block: stub, layout: Layout::new(1, 0) };
                self.convert(&mut Writer::new(stub, meta.lock()), (to, shared), now);
            }
            self.for_each_shard(|writer, _| self.convert(writer, (to, shared), now));
            self.queues.wake_all();
        }
        self.release_quota(shared);
        room
    }

    /// Splits a shard until its keys would fit the wider slots that `quota` may need.
    fn fit<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        hash: u64,
        quota: &AnyAlgorithm,
        now: Nanos,
    ) -> Result<(), NoRoom> {
        let layout = self.layout_for(writer, quota);
        if layout.side <= writer.shard.layout.side || writer.is_stub() {
            return Ok(());
        }
        // After a merge `hash` may be in the upper half, but a split leaves the lock on the lower.
        let hash = hash & ((1 << writer.meta.depth) - 1);
        while !writer.is_whole_block() || writer.meta.keys > layout.capacity() {
            let was_whole = writer.is_whole_block();
            self.grow(writer, hash, &self.idle_test(writer, now)).ok_or(NoRoom::Memory)?;
            if !was_whole {
                // The keys have moved to a whole block, which has room for them under any layout.
                break;
            }
        }
        Ok(())
    }

    fn convert(
        &self,
        writer: &mut Writer<'_>,
        (to, shared): (&AnyAlgorithm, Option<Node>),
        now: Now<'_>,
    ) {
        if writer.quota_id() == to.id() {
            return;
        }
        let (old, layout) = (writer.quota(), writer.shard.layout);
        let mut moving = Moving::new(layout);
        let start = now();
        let (test, recalled) =
            (self.idle_test(writer, start), writer.meta.overflow.recall(to, start));
        writer.close();
        for (slot, key) in writer.slots() {
            let mut held = self.hold(slot.seen.seize());
            if let Some(time) = self.drop_if_idle(&mut held, &test, &mut Effort(usize::MAX)) {
                writer.meta.forgotten_until = writer.meta.forgotten_until.max(time);
                held.into_slot().abandon();
                continue;
            }
            // Each key's time is read once it is frozen, so no check has seen a later one.
            let now = now();
            match self.convert_key(writer, &mut held, (&test.quota, to), recalled, now) {
                None => moving.take(held.into_slot(), key),
                Some(hold) => {
                    let mut words = [0; MAX_WIDTH];
                    words.iter_mut().zip(key).for_each(|(to, from)| *to = from.load(Relaxed));
                    let hash = self.hashed(&words[..key.len()]).hash;
                    writer.meta.overflow.cell_mut(hash, hold.until).cover(hold, now);
                    held.into_slot().abandon();
                }
            }
        }
        self.retain_quota(shared);
        writer.set_quota(shared, to.id());
        writer.meta.next_sweep = 0;
        if !writer.is_stub() {
            self.refill(&mut [writer], &moving, 0);
        }
        self.release_quota(old);
        if writer.shard.layout.side > layout.side {
            // Keys whose old slots were too narrow for the new quota went into records. Move them back.
            self.renew_records(writer, start, &mut Effort(usize::MAX));
        }
    }

    /// Returns the key's usage if there is no room to keep the key, which has then been emptied.
    fn convert_key(
        &self,
        writer: &mut Writer<'_>,
        held: &mut Held<'_>,
        (from, to): (&AnyAlgorithm, &AnyAlgorithm),
        recalled: u64,
        now: Nanos,
    ) -> Option<Hold> {
        let has_other_quota =
            held.record.as_ref().is_some_and(|(_, record, _)| match record.own_quota_until() {
                Some(until) => now < until,
                None => self.quota_id_in(record.quota) != Some(from.id()),
            });
        if has_other_quota {
            return None;
        }
        let (mut account, is_queued) = self.load(held, from);
        // If the key's override has ended, its usage goes to the old quota first, which applied then.
        account.meet(from, now);
        account.meet(to, now);
        let missing = recalled.saturating_sub(account.usage.in_use(now));
        account.usage.spend_up_to(now, missing);
        // A record that cannot be replaced names its quota, and so converts when it is next met.
        if self.store(held, from, (&account, is_queued), Some(to)).is_ok() || held.record.is_some()
        {
            return None;
        }

        let LoadedAccount { usage, set_aside, .. } = account;
        let hold = |usage: &Usage<_>| Hold { permits: usage.in_use(now), until: usage.idle_at() };
        for earlier in &set_aside {
            writer.meta.overflow.lose(hold(&earlier.usage), Some(earlier.usage.quota.id()), now);
        }
        self.voidings.fetch_add(1, Relaxed);
        let left = hold(&usage);
        self.store(held, from, (&Account::new(usage), false), Some(to)).err()?;
        self.empty(held, from);
        Some(left)
    }
}
