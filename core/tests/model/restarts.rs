//! Saving and restoring at any moment changes no later decision.
//!
//! Two limiters get the same calls, and only one of them is ever restarted.

use std::sync::Arc;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use ratecore::{
    Algorithm, AnyAlgorithm, CalendarWindow, Decision, Limiter, ManualClock, Override, Rate,
    UnkeyedLimiter, Zone,
};

use crate::algorithm::build;
use crate::common::{Name, YEAR, refill_time};
use crate::for_cases;
use crate::quotas::{any_algorithm, each_similar, similar};
use crate::reference::Quota;

/// Quotas are named by their place in the trial's list. Times are hundredths of the first's refill.
#[derive(Clone, Copy, Debug)]
enum Event {
    /// Checks an estimate in hundredths of the limit, under a plan, and settles it at once.
    Spend {
        estimate: u64,
        cost: u64,
        plan: Option<usize>,
    },
    Charge(u64),
    Reset,
    Pause(u32),
    Override(Override<usize>, Option<u32>),
    SetQuota(usize),
    Wait(u32),
    Restart {
        down_for: u32,
    },
}

fn events() -> impl Strategy<Value = Vec<(u32, Event)>> {
    let (quota, time, cost) = (0..3_usize, prop_oneof![Just(0), 0..70_u32], 0..60_u64);
    let treatment = prop_oneof![
        4 => quota.clone().prop_map(Override::Quota),
        1 => select(&[Override::Blocked, Override::Unlimited]),
    ];
    let spend = (cost.clone(), cost, proptest::option::weighted(0.2, quota.clone()));
    let event = prop_oneof![
        20 => spend.prop_map(|(estimate, cost, plan)| Event::Spend { estimate, cost, plan }),
        2 => (0..200_u64).prop_map(Event::Charge),
        1 => Just(Event::Reset),
        1 => time.clone().prop_map(Event::Pause),
        3 => (treatment, proptest::option::of(time.clone())).prop_map(|(a, b)| Event::Override(a, b)),
        2 => quota.prop_map(Event::SetQuota),
        6 => time.clone().prop_map(Event::Wait),
        5 => time.prop_map(|down_for| Event::Restart { down_for }),
    ];
    vec((prop_oneof![Just(7), 0..8_u32], event), 0..60)
}

struct Process {
    keyed: Limiter<Vec<u8>, AnyAlgorithm, Arc<ManualClock>>,
    unkeyed: UnkeyedLimiter<AnyAlgorithm, Arc<ManualClock>>,
}

impl Process {
    fn start(quota: AnyAlgorithm, clock: &Arc<ManualClock>) -> Self {
        Self {
            keyed: Limiter::with_clock(quota, Arc::clone(clock)),
            unkeyed: UnkeyedLimiter::with_clock(quota, Arc::clone(clock)),
        }
    }

    fn apply(
        &self,
        key: &[u8],
        event: Event,
        quotas: &[AnyAlgorithm],
        time: impl Fn(u32) -> Duration,
    ) -> Vec<Decision> {
        let Self { keyed, unkeyed } = self;
        let permits = |share: u64| (quotas[0].limit() / 100).saturating_mul(share).max(share / 10);
        let mut decisions = Vec::new();
        match event {
            Event::Spend { estimate, cost, plan } => {
                let (estimate, cost, plan) =
                    (permits(estimate), permits(cost), plan.map(|it| &quotas[it]));
                let (first, receipt) = keyed.under(plan).request(key, estimate).check_refundable();
                receipt.map(|receipt| keyed.settle(receipt, cost));
                let (second, receipt) = unkeyed.request(estimate).check_refundable();
                receipt.map(|receipt| unkeyed.settle(receipt, cost));
                decisions.extend([first, second, keyed.under(plan).peek(key), unkeyed.peek()]);
            }
            Event::Charge(cost) => {
                decisions.extend([keyed.charge(key, permits(cost)), unkeyed.charge(permits(cost))]);
            }
            Event::Reset => _ = (keyed.reset(key), unkeyed.reset()),
            Event::Pause(lasts) => {
                keyed.pause(key, time(lasts)).unwrap();
                unkeyed.pause(time(lasts));
            }
            Event::Override(treatment, lasts) => {
                let (treatment, lasts) = (treatment.map(|it| quotas[it]), lasts.map(time));
                keyed.set_override(key, treatment, lasts).unwrap();
                unkeyed.set_override(treatment, lasts);
            }
            Event::SetQuota(quota) => {
                keyed.set_quota(quotas[quota]).unwrap();
                unkeyed.set_quota(quotas[quota]);
            }
            Event::Wait(_) | Event::Restart { .. } => {}
        }
        decisions
    }
}

fn assert_restarts_change_nothing((quotas, events): &([AnyAlgorithm; 3], Vec<(u32, Event)>)) {
    let clock = Arc::new(ManualClock::new());
    clock.set(57 * YEAR);
    let (steady, mut restarted) =
        (Process::start(quotas[0], &clock), Process::start(quotas[0], &clock));
    let refill = refill_time(quotas[0]).min(YEAR / 2);
    let (time, mut quota) = (|share: u32| refill * share / 100, quotas[0]);
    for (step, &(key, event)) in events.iter().enumerate() {
        let [expected, found] = [&steady, &restarted].map(|process| {
            Name::of_any_length(key).with_bytes(|key| process.apply(key, event, quotas, time))
        });
        assert_eq!(found, expected, "at step {step}");
        match event {
            Event::SetQuota(new) => quota = quotas[new],
            Event::Wait(share) => clock.advance(time(share)),
            Event::Restart { down_for } => {
                let mut saved = Vec::new();
                restarted.keyed.save(&mut saved).unwrap();
                restarted.unkeyed.save(&mut saved).unwrap();
                clock.advance(time(down_for));
                restarted = Process::start(quota, &clock);
                let mut saved = &saved[..];
                assert_eq!(restarted.keyed.restore(&mut saved).unwrap().overflowed, 0);
                restarted.unkeyed.restore(saved).unwrap();
            }
            _ => {}
        }
    }
}

fn built(quotas: BoxedStrategy<Quota>) -> BoxedStrategy<AnyAlgorithm> {
    quotas.prop_map(|quota| build(quota).unwrap().erased()).boxed()
}

fn calendars() -> BoxedStrategy<AnyAlgorithm> {
    let rates =
        (select(&[Rate::per_hour as fn(u64) -> Rate, Rate::per_day, Rate::per_month]), 1..30_u64);
    rates
        .prop_map(|(per, count)| CalendarWindow::new(per(count), Zone::UTC).unwrap().into())
        .boxed()
}

#[test]
fn a_restart_changes_no_later_decision() {
    let homes = each_similar().map(built).into_iter().chain([built(any_algorithm()), calendars()]);
    for home in homes {
        let other = prop_oneof![3 => home.clone(), 3 => built(similar()), 1 => calendars()];
        let quotas = (home, other.clone(), other).prop_map(<[_; 3]>::from);
        for_cases(300, (quotas, events()), assert_restarts_change_nothing);
    }
}
