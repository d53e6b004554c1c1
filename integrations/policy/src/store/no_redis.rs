//! Stands in for `redis.rs` when that feature is off. None of these types has a value, so the
//! compiler drops every branch that leads to a shared store.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ratecore::{BudgetTooSmall, Decision, Inspection, Options, Override};

use super::Peek;
use crate::compile::Rules;
use crate::config::{self, OnOutage, SettingPath};
use crate::wall_clock::WallClock;
use crate::{Error, Verdict};

pub(crate) enum Store {}

pub(crate) enum Receipt {}

pub(crate) struct Request(Infallible);

pub(crate) struct Limiter<K, A>(Infallible, PhantomData<fn(K, A)>);

impl Store {
    pub(crate) fn open(
        _: &config::Store,
        _: Option<Duration>,
        place: &SettingPath<'_>,
    ) -> Result<Self, Error> {
        Err(place.error("a store needs the `redis` feature of ratecore-tower or ratecore-policy"))
    }

    pub(crate) fn validate(settings: &config::Store, place: &SettingPath<'_>) -> Result<(), Error> {
        Self::open(settings, None, place).map(drop)
    }

    pub(crate) fn keep_time(&self, _: impl FnOnce() -> Duration) {
        match *self {}
    }

    pub(crate) fn check<C, R>(&self, _: Arc<Rules<C>>, _: &R, _: &WallClock<C>) -> Verdict<C> {
        match *self {}
    }

    pub(crate) fn check_async<C, R>(
        &self,
        _: Arc<Rules<C>>,
        _: &R,
        _: Arc<WallClock<C>>,
    ) -> std::future::Ready<Verdict<C>> {
        match *self {}
    }

    pub(super) fn epoch(&self) -> Duration {
        match *self {}
    }

    pub(super) fn limiter<K, A>(
        &self,
        _: &str,
        _: A,
        _: Options,
        _: fn(OnOutage) -> OnOutage,
    ) -> Limiter<K, A> {
        match *self {}
    }
}

impl<K, A> Limiter<K, A> {
    pub(super) fn under(&self, _: Option<&A>) -> &Self {
        match self.0 {}
    }

    pub(super) fn request<Q>(&self, _: &Q, _: u64) -> Request {
        match self.0 {}
    }

    pub(super) fn set_memory_budget(&self, _: usize) -> Result<(), BudgetTooSmall> {
        match self.0 {}
    }

    pub(super) fn set_quota(&self, _: A) {
        match self.0 {}
    }

    pub(super) fn set_local_override<Q>(&self, _: &Q, _: Override<A>, _: Option<Duration>) {
        match self.0 {}
    }

    pub(super) fn remove_local_override<Q>(&self, _: &Q) -> bool {
        match self.0 {}
    }

    pub(super) fn set_override<Q>(
        &self,
        _: &Q,
        _: Override<A>,
        _: Option<Duration>,
    ) -> Confirmation<()> {
        match self.0 {}
    }

    pub(super) fn remove_override<Q>(&self, _: &Q) -> Confirmation<bool> {
        match self.0 {}
    }

    pub(super) fn inspect<Q>(&self, _: &Q) -> Confirmation<Inspection> {
        match self.0 {}
    }

    pub(super) fn reset<Q>(&self, _: &Q) -> Confirmation<()> {
        match self.0 {}
    }
}

type Confirmation<T> = Result<T, Error>;

pub(super) fn wait_for<T>(_: &str, change: Confirmation<T>) -> Result<T, Error> {
    change
}

pub(super) fn settle(receipt: Receipt, _: u64) {
    match receipt {}
}

pub(crate) async fn answer_all(peeks: Vec<Peek>) -> Vec<Decision> {
    let answer = |peek| match peek {
        Peek::Local(decision) => decision,
        Peek::Shared(request) => match request.0 {},
    };
    peeks.into_iter().map(answer).collect()
}

/// Without a store, no future has anything to wait for.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}
