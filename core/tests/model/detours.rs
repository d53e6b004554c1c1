//! The promises about changes of quota, over all pairs of algorithms.
//!
//! These need no model: each compares a limiter with a twin that was left alone.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use ratecore::Override;

use crate::aim::Cost;
use crate::algorithm::is_same;
use crate::common::seeded;
use crate::for_cases;
use crate::quotas::{any_algorithm, each_similar, similar};
use crate::reference::{Quota, Time, UPTIME};
use crate::scenario::{costs, starts};
use crate::subject::{Call, Subject, Subjects};

/// How a key comes to be under a quota.
#[derive(Clone, Copy, Debug)]
enum Route {
    Quota,
    Override,
    Plan,
}

/// After a share of the period, a cost that is checked or else charged.
type Request = (Time, Cost, bool);

#[derive(Debug)]
struct Trip {
    home: Quota,
    start: Time,
    at_home: Vec<Request>,
    /// The first is the other of the pair.
    stops: Vec<(Route, Quota, Vec<Request>)>,
    is_keyed: bool,
}

/// One key of one limiter, and its time.
struct Traveller {
    subject: Box<dyn Subject>,
    quota: Quota,
    now: Time,
}

impl Trip {
    fn traveller(&self, quota: Quota) -> Traveller {
        let Subjects { keyed, unkeyed, .. } = Subjects::erased(quota, seeded()).unwrap();
        Traveller { subject: if self.is_keyed { keyed } else { unkeyed }, quota, now: self.start }
    }

    fn at_home(&self) -> Traveller {
        let mut traveller = self.traveller(self.home);
        traveller.send(&self.at_home, true);
        traveller
    }

    /// Debts are run up only at home.
    fn away(&self) -> Traveller {
        let mut traveller = self.at_home();
        for (route, quota, requests) in &self.stops {
            traveller.go(*route, *quota);
            traveller.send(requests, false);
        }
        traveller
    }
}

impl Traveller {
    fn go(&mut self, route: Route, to: Quota) {
        let Self { subject, now, .. } = self;
        match route {
            Route::Override => {
                subject.set_override(0, Override::Quota(to), None, *now).unwrap().unwrap();
            }
            Route::Plan if subject.set_plan(Some(to)) => _ = subject.remove_override(0, *now),
            Route::Plan | Route::Quota => {
                subject.set_plan(None);
                subject.set_quota(to, *now).unwrap().unwrap();
                subject.remove_override(0, *now);
            }
        }
        self.quota = to;
        self.left_at(self.now);
    }

    fn left_at(&self, at: Time) -> u64 {
        self.subject.peek(Call { key: 0, cost: 0, at }).remaining()
    }

    fn next(&mut self, (percent, cost, _): Request) -> Call {
        self.now = UPTIME.min(self.now + self.quota.period * percent / 100);
        Call {
            key: 0,
            cost: cost.permits(self.quota.limit(), self.left_at(self.now)),
            at: self.now,
        }
    }

    fn send(&mut self, requests: &[Request], may_charge: bool) {
        for &request @ (.., is_charge) in requests {
            let call = self.next(request);
            let _ = match may_charge && is_charge {
                true => self.subject.charge(call),
                false => self.subject.check(call),
            };
        }
    }
}

fn requests(most: usize) -> impl Strategy<Value = Vec<Request>> {
    vec((prop_oneof![Just(0), 0..40_u128], costs(), prop::bool::weighted(0.2)), 0..most)
}

fn for_all_pairs(property: impl Fn(&Trip)) {
    let run = |cases, home: BoxedStrategy<Quota>, other, further: BoxedStrategy<Quota>| {
        let stop = |quotas: BoxedStrategy<Quota>| {
            (select(&[Route::Quota, Route::Override, Route::Plan]), quotas, requests(3))
        };
        // The longest have more usages to set aside than a limiter keeps apart.
        let further =
            prop_oneof![6 => vec(stop(further.clone()), 0..3), 1 => vec(stop(further), 10..20)];
        let trips = (home, starts(), requests(8), stop(other), further, any::<bool>()).prop_map(
            |(home, start, at_home, first, further, is_keyed)| Trip {
                home,
                start,
                at_home,
                stops: [vec![first], further].concat(),
                is_keyed,
            },
        );
        for_cases(cases, trips, &property);
    };
    for home in each_similar() {
        for other in each_similar() {
            run(
                30,
                home.clone(),
                other.clone(),
                prop_oneof![home.clone(), other, similar()].boxed(),
            );
        }
    }
    run(300, any_algorithm(), any_algorithm(), any_algorithm());
}

#[test]
fn no_way_round_leaves_more_than_staying_at_home() {
    for_all_pairs(|trip| {
        let (mut traveller, twin) = (trip.away(), trip.at_home());
        traveller.go(Route::Quota, trip.home);
        assert_has_no_more(&traveller, &twin, trip);
    });
}

#[test]
fn what_is_spent_on_a_detour_counts_at_home() {
    for_all_pairs(|trip| {
        let (mut traveller, twin, untouched) = (trip.at_home(), trip.at_home(), trip.at_home());
        let (route, quota, _) = trip.stops[0];
        traveller.go(route, quota);
        for &(percent, cost, _) in trip.stops.iter().flat_map(|stop| &stop.2) {
            let call = traveller.next((percent / 4, cost, false));
            if traveller.subject.check(call).is_allowed() {
                let _ = twin.subject.check(call);
            }
        }
        // Otherwise the key is as new to its home as any other.
        if untouched.left_at(traveller.now + 1) < trip.home.limit() {
            traveller.go(Route::Quota, trip.home);
            assert_has_no_more(&traveller, &twin, trip);
        }
    });
}

/// Compares the two now, and as each of the traveller's next permits comes back.
fn assert_has_no_more(traveller: &Traveller, twin: &Traveller, trip: &Trip) {
    // Two fractional intervals are each exact to a nanosecond.
    let quotas = trip.stops.iter().map(|stop| stop.1).chain([trip.home]);
    let rounding: Time = quotas.map(|quota| 2 * quota.rounding()).sum();

    let mut at = traveller.now;
    for _ in 0..30 {
        let left = traveller.left_at(at);
        assert!(left <= twin.left_at(at + rounding), "{left} are left at {at}");
        let next = traveller.subject.peek(Call { key: 0, cost: left.saturating_add(1), at });
        match next.retry_after().map(|wait| at + wait.as_nanos()) {
            Some(due) if due <= UPTIME => at = due,
            _ => break,
        }
    }
}

#[test]
fn no_change_makes_a_key_wait_longer_than_one_refill_of_the_new_quota() {
    for_all_pairs(|trip| {
        let mut traveller = trip.at_home();
        for (route, quota, requests) in &trip.stops {
            traveller.go(*route, *quota);
            let all = Call { key: 0, cost: quota.limit(), at: traveller.now };
            let refill = trip.traveller(*quota).subject.check(all).reset_after();
            let wait = traveller.subject.peek(all).wait().unwrap();
            // A debt waits for the key at home.
            assert!(wait <= refill || is_same(*quota, trip.home), "{wait:?} is over {refill:?}");
            traveller.send(requests, false);
        }
    });
}

#[test]
fn setting_what_is_already_set_changes_nothing() {
    for_all_pairs(|trip| {
        let (mut pestered, mut spared) = (trip.at_home(), trip.at_home());
        for (route, quota, requests) in &trip.stops {
            spared.go(*route, *quota);
            pestered.go(*route, *quota);
            let mut receipts = Vec::new();
            for &request in requests.iter().chain(&trip.at_home) {
                let call = spared.next(request);
                assert_eq!(pestered.next(request).cost, call.cost);
                let [(first, kept), (second, other)] =
                    [&pestered, &spared].map(|it| it.subject.check_refundable(call));
                assert_eq!(first, second, "{call:?}");
                receipts.extend(kept.zip(other));
                pestered.go(*route, *quota);
            }
            for (kept, other) in receipts.into_iter().step_by(2) {
                let now = spared.now;
                assert_eq!(
                    pestered.subject.settle(0, kept, 0, now),
                    spared.subject.settle(0, other, 0, now)
                );
            }
        }
    });
}
