//! What a caller can do besides asking whether one key passes.

use std::hint::black_box;

use ratecore::{FixedWindow, Gcra, InFlight, ManualClock, Rate, UnkeyedLimiter, check_all};

use crate::workload::{AMPLE, KEYS, Workload, clock, gcra, ids, limiter};

/// Has room for the calls of every key.
fn shared() -> UnkeyedLimiter<Gcra, &'static ManualClock> {
    UnkeyedLimiter::with_clock(gcra(Rate::per_second(AMPLE.count() * KEYS as u64)), clock())
}

pub fn unkeyed() -> Workload {
    let limiter = shared();
    Workload::for_each(ids(), move |_| limiter.check().is_allowed())
}

pub fn peek() -> Workload {
    let limiter = limiter(gcra(Rate::per_hour(2)));
    assert!(ids().all(|id| limiter.check(&id).is_allowed()));
    Workload::for_each(ids(), move |id| limiter.peek(id).is_allowed())
}

/// Each key of the batch counts as a call.
pub fn batch() -> Workload {
    let limiter = limiter(gcra(AMPLE));
    let (ids, mut decisions) = (Vec::from_iter(ids()), Vec::new());
    Workload::new(move || {
        limiter.check_batch(ids.iter().map(|id| (id, 1)), &mut decisions);
        decisions.drain(..).filter(|decision| decision.is_allowed()).count()
    })
}

pub fn check_all_of_three() -> Workload {
    let daily = limiter(FixedWindow::new(Rate::per_day(1_000)).unwrap());
    let (pace, everyone) = (limiter(gcra(AMPLE)), shared());
    Workload::for_each(ids(), move |id| {
        let requests = (daily.request(id, 1), pace.request(id, 1), everyone.request(1));
        check_all(requests).decision.is_allowed()
    })
}

pub fn plan() -> Workload {
    let (limiter, plan) = (limiter(gcra(Rate::per_hour(1))), gcra(AMPLE));
    Workload::for_each(ids(), move |id| limiter.under(&plan).check(id).is_allowed())
}

pub fn refund() -> Workload {
    let limiter = limiter(gcra(Rate::per_hour(1)));
    Workload::for_each(ids(), move |id| {
        let (_, receipt) = limiter.request(id, 1).check_refundable();
        receipt.is_some_and(|receipt| limiter.refund(receipt))
    })
}

pub fn settle() -> Workload {
    let limiter = limiter(gcra(AMPLE));
    Workload::for_each(ids(), move |id| {
        let (_, receipt) = limiter.request(id, 2).check_refundable();
        receipt.is_some_and(|receipt| limiter.settle(receipt, 1) == 1)
    })
}

/// It never has to sleep.
pub fn wait() -> Workload {
    let limiter = limiter(gcra(AMPLE));
    Workload::for_each(ids(), move |id| limiter.request(id, 1).wait(None).is_allowed())
}

/// Takes a place and gives it back, as a policy's `in_flight` does.
pub fn in_flight() -> Workload {
    let limiter = limiter(InFlight::new(1).unwrap());
    Workload::for_each(ids(), move |id| {
        let (_, receipt) = limiter.request(id, 1).check_refundable();
        receipt.is_some_and(|receipt| limiter.refund(receipt))
    })
}

pub fn every_field() -> Workload {
    let limiter = limiter(gcra(AMPLE));
    Workload::for_each(ids(), move |id| {
        let decision = limiter.check(id);
        black_box((decision.limit(), decision.remaining()));
        black_box((decision.retry_after(), decision.reset_after()));
        black_box((decision.denial(), decision.is_overflow(), decision.is_fallback()));
        decision.is_allowed()
    })
}
