//! One key of a table, as a [`Request`](crate::Request) sees it.

use ratecore_algorithms::Admission;

use crate::clock::Time;
use crate::key::PackedKey;
use crate::queue::{Fingerprint, Queue};
use crate::request::{Access, KeyedPayer, LimiterId, Payer, Prepared};
use crate::state::{Answer, Ask};
use crate::store::PartToRefund;
use crate::table::Table;
use crate::{Algorithm, Key, Nanos};

pub(crate) struct KeyTarget<'a, A, Q: ?Sized, T> {
    pub(crate) table: &'a Table<A>,
    pub(crate) key: &'a Q,
    pub(crate) plan: Option<&'a A>,
    pub(crate) time: T,
    /// How often the limiter had voided all of its receipts before this request was made.
    pub(crate) voidings: u64,
}

impl<A, Q: ?Sized, T: Copy> Clone for KeyTarget<'_, A, Q, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, Q: ?Sized, T: Copy> Copy for KeyTarget<'_, A, Q, T> {}

impl<A: Algorithm, Q: Key + ?Sized, T> KeyTarget<'_, A, Q, T> {
    #[inline(always)]
    pub(crate) fn packed(&self) -> PackedKey {
        PackedKey::new(self.key, self.table.store.digest_key())
    }
}

impl<'a, A: Algorithm, Q: Key + ?Sized, T: Time> Access<'a> for KeyTarget<'a, A, Q, T> {
    type Time = T;

    #[inline(always)]
    fn time(&self) -> T {
        self.time
    }

    #[inline(always)]
    fn limiter(&self) -> LimiterId {
        self.table.id
    }

    #[inline(always)]
    fn payer(&self) -> Payer {
        let plan = self.plan.map(|&plan| plan.into());
        let key = Some(KeyedPayer { key: self.packed(), plan, voidings: self.voidings });
        Payer { limiter: self.table.id, key }
    }

    #[inline(always)]
    fn decide(&self, ask: Ask) -> Answer {
        self.table.decide((self.key, None), ask, self.plan, self.time)
    }

    #[inline(always)]
    fn prepare(&self, cost: u64, now: Nanos) -> Option<(Answer, Prepared<'a>)> {
        self.table.prepare(self.key, cost, self.plan, now)
    }

    #[inline(never)]
    fn refund(&self, admission: &Admission, permits: u64) -> u64 {
        let to_refund = PartToRefund { admission, permits, voidings: self.voidings };
        let plan = self.table.store.anchored(self.plan);
        self.table.refund(&self.packed(), plan.as_ref(), to_refund, self.time)
    }

    fn fingerprint(&self) -> Fingerprint {
        self.table.id.fingerprint(self.table.store.hashed(self.packed().words()).hash)
    }

    fn with_queue<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        self.table.store.queues.with(self.packed().words(), change)
    }

    fn mark_queue(&self) {
        let (store, plan) = (&self.table.store, self.table.store.anchored(self.plan));
        store.mark_queue(store.hashed(self.packed().words()), plan.as_ref(), &|| {
            self.time.ordered()
        });
    }
}
