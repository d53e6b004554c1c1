//! Stands in for `redis.rs` when that feature is off. None of these types has a value, so the
//! compiler drops every branch that leads to a shared store.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use ratecore::{Options, Override};

use crate::compile::Rules;
use crate::config::{self, OnOutage, Place};
use crate::{Error, Verdict};

pub(crate) enum Store {}

pub(crate) enum Receipt {}

pub(super) struct Limiter<K, A>(Infallible, PhantomData<fn(K, A)>);

impl Store {
    pub(crate) fn open(
        _: &config::Store,
        _: Option<Duration>,
        place: &Place<'_>,
    ) -> Result<Self, Error> {
        Err(place.error("a store needs the `redis` feature of ratecore-tower or ratecore-policy"))
    }

    pub(crate) fn keep_time(&self, _: impl FnOnce() -> Duration) {
        match *self {}
    }

    pub(crate) fn check<C, R>(
        &self,
        _: Arc<Rules<C>>,
        _: &R,
        _: impl FnOnce() -> Duration,
    ) -> Verdict<C> {
        match *self {}
    }

    pub(crate) fn check_async<C, R>(
        &self,
        _: Arc<Rules<C>>,
        _: &R,
        _: impl FnOnce() -> Duration,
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
    pub(super) fn set_quota(&self, _: A) {
        match self.0 {}
    }

    pub(super) fn set_local_override<Q>(&self, _: &Q, _: Override<A>, _: Option<Duration>) {
        match self.0 {}
    }

    pub(super) fn remove_local_override<Q>(&self, _: &Q) -> bool {
        match self.0 {}
    }

    pub(super) fn set_override<Q>(&self, _: &Q, _: Override<A>, _: Option<Duration>) -> Change<()> {
        match self.0 {}
    }

    pub(super) fn remove_override<Q>(&self, _: &Q) -> Change<bool> {
        match self.0 {}
    }

    pub(super) fn reset<Q>(&self, _: &Q) -> Change<()> {
        match self.0 {}
    }
}

type Change<T> = Result<T, Error>;

pub(super) fn wait_for<T>(_: &str, change: Change<T>) -> Result<T, Error> {
    change
}

pub(super) fn refund(receipt: Receipt) {
    match receipt {}
}
