//! Two instances that share a server decide as one limiter does in process.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use ratecore::{
    AnyAlgorithm, CalendarWindow, FixedWindow, ManualClock, Options, Override, Rate, SlidingWindow,
    TokenBucket, Zone,
};
use ratecore_redis::{Receipt, block_on};
use ratecore_redis_servers::Server;

use crate::support::{Limiter, algorithms, open_on, shared, standing};

const STEPS: usize = 400;
const KEYS: [&str; 2] = ["a", "b"];
const PERIOD: Duration = Duration::from_secs(60);

#[test]
fn checks_peeks_refunds_and_resets_agree() {
    compare(|twins, key| match twins.rng.u8(..10) {
        0 => twins.reset(key),
        _ => twins.settle(0),
    });
}

#[test]
fn settling_charging_and_pausing_agree() {
    compare(|twins, key| match (twins.rng.u8(..10), twins.any_cost()) {
        (0, _) => twins.pause(key),
        (1..3, cost) => twins.charge(key, cost),
        (_, cost) => twins.settle(cost),
    });
}

#[test]
fn shared_overrides_agree() {
    compare(|twins, key| match twins.rng.u8(..10) {
        0..4 => twins.set_override(key),
        4..6 => twins.remove_override(key),
        6 => twins.reset(key),
        _ => twins.settle(0),
    });
}

#[test]
fn plans_agree() {
    compare(|twins, key| match (twins.rng.u8(..10), twins.any_cost()) {
        (0..4, _) => twins.plan = Some(twins.any_quota()),
        (4, _) => (twins.plan, twins.changes) = (None, twins.changes + 1),
        (5, cost) => twins.charge(key, cost),
        (_, cost) => twins.settle(cost),
    });
}

/// An instance tells Redis of its own change when it next meets the key, so each key is met then.
#[test]
fn local_overrides_and_new_quotas_agree() {
    compare(|twins, key| {
        KEYS.into_iter().for_each(|key| twins.peek(key, 1));
        match twins.rng.u8(..3) {
            0 => twins.set_quota(),
            1 => twins.set_local_override(key),
            _ => twins.remove_local_override(key),
        }
        KEYS.into_iter().for_each(|key| twins.peek(key, 1));
    });
}

/// Under each quota, mixes `change` into random traffic.
fn compare(change: fn(&mut Twins, &str)) {
    let Some(server) = Server::start() else { return };
    for (seed, quota) in (0..).zip(quotas(12)) {
        let mut twins = Twins::new(&server, seed, quota);
        for _ in 0..STEPS {
            let key = twins.rng.choice(KEYS).unwrap();
            let cost = twins.any_cost();
            match twins.rng.u8(..10) {
                0..5 => twins.check(key, cost),
                5 => twins.peek(key, cost),
                6..8 => twins.let_time_pass(),
                _ => change(&mut twins, key),
            }
        }
    }
}

fn quotas(count: u64) -> Vec<AnyAlgorithm> {
    let (rate, offset) = (Rate::new(count, PERIOD).unwrap(), Duration::from_millis(7_300));
    let variants: [AnyAlgorithm; 6] = [
        CalendarWindow::new(Rate::per_hour(20 * count), Zone::UTC).unwrap().into(),
        TokenBucket::smooth(rate, count + 3).unwrap().into(),
        TokenBucket::new(rate, count * 2).unwrap().with_offset(offset).into(),
        FixedWindow::new(rate).unwrap().with_offset(offset).into(),
        SlidingWindow::strict(rate, 3).unwrap().with_offset(offset).into(),
        SlidingWindow::strict(rate, 50).unwrap().with_offset(offset).into(),
    ];
    algorithms(rate).into_iter().map(|(_, quota)| quota).chain(variants).collect()
}

/// Does each thing both in process and on one of the instances, and compares the answers.
struct Twins {
    seed: u64,
    rng: Rng,
    clock: Arc<ManualClock>,
    model: ratecore::Limiter<String, AnyAlgorithm, Arc<ManualClock>>,
    instances: [Limiter; 2],
    /// What requests come under.
    plan: Option<AnyAlgorithm>,
    /// How often a key's quota may have changed. Each receipt has its cost, and the count at its admission.
    changes: u32,
    receipts: Vec<(ratecore::Receipt, Receipt, u64, u32)>,
}

impl Twins {
    fn new(server: &Server, seed: u64, quota: AnyAlgorithm) -> Self {
        let clock = Arc::new(ManualClock::new());
        let instance = |()| open_on(&clock, &server.url()).limiter(&seed.to_string(), quota);
        let instances = [(); 2].map(instance);
        let model = ratecore::Limiter::with_options(quota, Arc::clone(&clock), Options::new());
        let rng = Rng::with_seed(seed);
        Self { seed, rng, clock, model, instances, plan: None, changes: 0, receipts: Vec::new() }
    }

    fn instance(&mut self) -> Limiter {
        self.instances[self.rng.usize(..2)].under(self.plan.as_ref())
    }

    #[track_caller]
    fn agree<T: Debug + PartialEq>(&self, in_redis: T, in_process: T) {
        assert_eq!(in_redis, in_process, "seed {}, {:?}", self.seed, self.clock);
    }

    fn let_time_pass(&mut self) {
        let most = self.rng.choice([1, 5, 20, 90]).unwrap();
        // Whole seconds land on the edges of windows, and the rest between them.
        let nanos = if self.rng.u8(..4) == 0 { self.rng.u32(..1_000_000_000) } else { 0 };
        self.clock.advance(Duration::new(self.rng.u64(..=most), nanos));
    }

    /// An instance that has just looked at `key`, so that no denial rests on an older state.
    fn informed_of(&mut self, key: &str) -> Limiter {
        let instance = self.instance();
        let _ = standing(&instance, key);
        instance
    }

    fn check(&mut self, key: &str, cost: u64) {
        let model = self.model.under(self.plan.as_ref());
        let (expected, model_receipt) = model.request(key, cost).check_refundable();
        let ask = |instance: Limiter| block_on(instance.request(key, cost).check_refundable());
        let (mut decision, mut receipt) = ask(self.instance());
        if !decision.is_allowed() {
            (decision, receipt) = ask(self.informed_of(key));
        }
        self.agree(decision, expected);
        self.receipts.extend(model_receipt.zip(receipt).map(|(a, b)| (a, b, cost, self.changes)));
    }

    fn peek(&mut self, key: &str, cost: u64) {
        let decision = shared(self.informed_of(key).request(key, cost).peek());
        self.agree(decision, self.model.under(self.plan.as_ref()).request(key, cost).peek());
    }

    fn charge(&mut self, key: &str, cost: u64) {
        let standing = block_on(self.instance().charge(key, cost));
        self.agree(standing, self.model.under(self.plan.as_ref()).charge(key, cost));
    }

    fn settle(&mut self, cost: u64) {
        let recent = self.receipts.len().saturating_sub(4)..self.receipts.len();
        let Some(index) = self.rng.choice(recent) else { return };
        let (model_receipt, receipt, estimate, changes) = self.receipts.remove(index);
        let returned = block_on(receipt.settle(cost));
        // Any change of quota voids a receipt in Redis. In process it may hold if that is undone.
        if returned != 0 || cost >= estimate || changes == self.changes {
            self.agree(returned, self.model.settle(model_receipt, cost));
        }
    }

    fn pause(&mut self, key: &str) {
        let duration = Duration::from_secs(self.rng.u64(1..20));
        self.model.pause(key, duration).unwrap();
        block_on(self.instance().pause(key, duration)).unwrap();
    }

    fn reset(&mut self, key: &str) {
        self.model.reset(key);
        block_on(self.instance().reset(key)).unwrap();
    }

    fn set_override(&mut self, key: &str) {
        let (treatment, duration) = (self.any_treatment(), self.any_duration());
        self.model.set_override(key, treatment, duration).unwrap();
        block_on(self.instance().set_override(key, treatment, duration)).unwrap();
    }

    fn remove_override(&mut self, key: &str) {
        let had_one = block_on(self.instance().remove_override(key)).unwrap();
        self.agree(had_one, self.model.remove_override(key));
    }

    fn set_quota(&mut self) {
        let quota = self.any_quota();
        self.model.set_quota(quota).unwrap();
        self.instances.iter().for_each(|instance| instance.set_quota(quota));
    }

    fn set_local_override(&mut self, key: &str) {
        let (treatment, duration) = (self.any_treatment(), self.any_duration());
        self.model.set_override(key, treatment, duration).unwrap();
        self.instances.iter().for_each(|it| it.set_local_override(key, treatment, duration));
    }

    fn remove_local_override(&mut self, key: &str) {
        let had_one = self.instances.each_ref().map(|it| it.remove_local_override(key));
        self.agree(had_one, [self.model.remove_override(key); 2]);
    }

    fn any_cost(&mut self) -> u64 {
        self.rng.choice([0, 1, 1, 1, 2, 3, 7, 50]).unwrap()
    }

    fn any_quota(&mut self) -> AnyAlgorithm {
        self.changes += 1;
        let count = self.rng.choice([4, 12, 30]).unwrap();
        self.rng.choice(quotas(count)).unwrap()
    }

    fn any_treatment(&mut self) -> Override<AnyAlgorithm> {
        match self.rng.u8(..5) {
            0 => Override::Unlimited,
            1 => Override::Blocked,
            _ => Override::Quota(self.any_quota()),
        }
    }

    fn any_duration(&mut self) -> Option<Duration> {
        (self.rng.u8(..4) != 0).then(|| Duration::from_secs(self.rng.u64(1..160)))
    }
}
