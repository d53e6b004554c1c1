//! One key of a table, as a [`Request`](crate::Request) sees it.

use ratecore_algorithms::Step;

use crate::clock::Time;
use crate::entry::{Entry, Stamp};
use crate::key::{Packed, Visitor};
use crate::lots::Lots;
use crate::request::{Account, Payer};
use crate::table::Table;
use crate::update::{Ask, Seen};
use crate::{Algorithm, Decision, Key, Nanos};

pub(super) struct KeyAccount<'a, A, Q: ?Sized, T> {
    pub(super) table: &'a Table<A>,
    pub(super) key: &'a Q,
    pub(super) time: T,
}

impl<A: Algorithm, Q: Key + ?Sized, T> KeyAccount<'_, A, Q, T> {
    fn packed(&self) -> Packed {
        Packed::new(self.key, self.table.digest_key())
    }
}

impl<'a, A: Algorithm, Q: Key + ?Sized, T: Time> Account<'a> for KeyAccount<'a, A, Q, T> {
    type Time = T;
    type Storage = Lots;

    #[inline(always)]
    fn time(&self) -> T {
        self.time
    }

    #[inline(always)]
    fn decide(&self, ask: Ask) -> Decision {
        self.table.decide_key(self.key, None, ask, self.time)
    }

    #[inline(always)]
    fn plan(&self, cost: u64, now: Nanos) -> Option<(Seen<'a>, Step, Stamp)> {
        self.key.pack(self.table.digest_key(), Plan { table: self.table, cost, now })
    }

    fn stamp(&self) -> Stamp {
        self.table.stamp_for_check(self.packed().words(), self.time)
    }

    fn payer(&self) -> Payer {
        Payer { issuer: self.table.issuer, key: self.packed() }
    }

    #[inline(never)]
    fn with_entry<R>(&self, change: impl FnOnce(Entry<'_, Lots>) -> R) -> Option<R> {
        self.table.with_entry(self.packed().words(), self.time, change)
    }
}

struct Plan<'a, A> {
    table: &'a Table<A>,
    cost: u64,
    now: Nanos,
}

impl<'a, A: Algorithm> Visitor for Plan<'a, A> {
    type Output = Option<(Seen<'a>, Step, Stamp)>;

    #[inline(always)]
    fn visit<const WIDTH: usize>(self, key: [u64; WIDTH]) -> Self::Output {
        self.table.plan(&key, self.cost, self.now)
    }
}
