//! Two instances that share a server decide as one limiter does in process.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use ratecore::{
    AnyAlgorithm, Clock, Decision, FixedWindow, ManualClock, Options, Override, Rate,
    SlidingWindow, TokenBucket,
};
use ratecore_redis::{Receipt, block_on};
use ratecore_redis_servers::Server;

use crate::support::{Limiter, algorithms, open_on, shared, standing};

const STEPS: usize = 800;
const PERIOD: Duration = Duration::from_secs(60);

#[test]
fn checks_peeks_refunds_and_resets_agree() {
    compare(&["a", "b"], |twins, key| match twins.rng.u8(..10) {
        0 => twins.reset(key),
        _ => twins.refund(),
    });
}

#[test]
fn shared_overrides_agree() {
    compare(&["a", "b"], |twins, key| match twins.rng.u8(..10) {
        0..4 => twins.set_override(key),
        4..6 => twins.remove_override(key),
        6 => twins.reset(key),
        _ => twins.refund(),
    });
}

/// Redis learns of an instance's own change from the key's next charge, so one comes on each side
/// of every change. Otherwise usage would skip a quota that it passes through in process.
#[test]
fn local_overrides_and_new_quotas_agree() {
    compare(&["a"], |twins, key| {
        twins.spend_when_possible(key);
        match twins.rng.u8(..3) {
            0 => twins.set_quota(),
            1 => twins.set_local_override(key),
            _ => twins.remove_local_override(key),
        }
        twins.spend_when_possible(key);
    });
}

/// Under each quota, mixes `change` into random traffic on `keys`.
fn compare(keys: &[&str], change: fn(&mut Twins, &str)) {
    let Some(server) = Server::start() else { return };
    for (seed, quota) in (0..).zip(quotas(12)) {
        let mut twins = Twins::new(&server, seed, quota);
        for _ in 0..STEPS {
            let key = twins.rng.choice(keys).unwrap();
            let cost = twins.rng.choice([0, 1, 1, 1, 2, 3, 7, 50]).unwrap();
            match twins.rng.u8(..10) {
                0..5 => _ = twins.check(key, cost),
                5 => twins.peek(key, cost),
                6..8 => twins.let_time_pass(),
                _ => change(&mut twins, key),
            }
        }
    }
}

fn quotas(count: u64) -> Vec<AnyAlgorithm> {
    let (rate, offset) = (Rate::new(count, PERIOD).unwrap(), Duration::from_millis(7_300));
    let variants: [AnyAlgorithm; 5] = [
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
    /// Dropped at each change and as an override ends, which void more of them in process.
    receipts: Vec<(ratecore::Receipt, Receipt)>,
    /// When the shared overrides end.
    endings: Vec<Duration>,
}

impl Twins {
    fn new(server: &Server, seed: u64, quota: AnyAlgorithm) -> Self {
        let clock = Arc::new(ManualClock::new());
        let instance = |()| open_on(&clock, &server.url()).limiter(&seed.to_string(), quota);
        let instances = [(); 2].map(instance);
        // Keys that hash alike share their account of refunds, so fix the hash.
        let options = Options::with_seed([0; 32]);
        let model = ratecore::Limiter::with_options(quota, Arc::clone(&clock), options);
        let (receipts, endings) = (Vec::new(), Vec::new());
        Self { seed, rng: Rng::with_seed(seed), clock, model, instances, receipts, endings }
    }

    fn instance(&mut self) -> &Limiter {
        &self.instances[self.rng.usize(..2)]
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.clock.now())
    }

    fn let_time_pass(&mut self) {
        let most = self.rng.choice([1, 5, 20, 90]).unwrap();
        // Whole seconds land on the edges of windows, and the rest between them.
        let nanos = if self.rng.u8(..4) == 0 { self.rng.u32(..1_000_000_000) } else { 0 };
        self.clock.advance(Duration::new(self.rng.u64(..=most), nanos));
        let now = self.now();
        if self.endings.extract_if(.., |end| *end <= now).count() != 0 {
            self.receipts.clear();
        }
    }

    fn check(&mut self, key: &str, cost: u64) -> Decision {
        let (expected, model_receipt) = self.model.request(key, cost).check_refundable();
        let instance = self.instance();
        let ask = || block_on(instance.request(key, cost).check_refundable());
        let (mut decision, mut receipt) = ask();
        // A denial may rest on a state that the other instance has changed since.
        if !decision.is_allowed() {
            let _ = standing(instance, key);
            (decision, receipt) = ask();
        }
        assert_eq!(decision, expected, "seed {}, cost {cost}, {:?}", self.seed, self.clock);
        self.receipts.extend(model_receipt.zip(receipt));
        decision
    }

    fn peek(&mut self, key: &str, cost: u64) {
        let instance = self.instance();
        let _ = standing(instance, key);
        let decision = shared(instance.request(key, cost).peek());
        assert_eq!(decision, self.model.request(key, cost).peek(), "seed {}", self.seed);
    }

    fn spend_when_possible(&mut self, key: &str) {
        if let Some(wait) = self.check(key, 1).retry_after() {
            self.clock.advance(wait);
            assert!(self.check(key, 1).is_allowed(), "seed {}", self.seed);
        }
    }

    fn refund(&mut self) {
        let recent = self.receipts.len().saturating_sub(4)..self.receipts.len();
        let Some(index) = self.rng.choice(recent) else { return };
        let (model_receipt, receipt) = self.receipts.remove(index);
        let expected = self.model.refund(model_receipt);
        assert_eq!(block_on(receipt.refund()), expected, "seed {}, {:?}", self.seed, self.clock);
    }

    fn reset(&mut self, key: &str) {
        self.receipts.clear();
        self.model.reset(key);
        block_on(self.instance().reset(key)).unwrap();
    }

    fn set_override(&mut self, key: &str) {
        self.receipts.clear();
        let (treatment, duration) = (self.any_treatment(), self.any_duration(Duration::ZERO));
        self.model.set_override(key, treatment, duration).unwrap();
        self.endings.extend(duration.map(|duration| self.now() + duration));
        block_on(self.instance().set_override(key, treatment, duration)).unwrap();
    }

    fn remove_override(&mut self, key: &str) {
        self.receipts.clear();
        let had_one = block_on(self.instance().remove_override(key)).unwrap();
        assert_eq!(had_one, self.model.remove_override(key), "seed {}", self.seed);
    }

    fn set_quota(&mut self) {
        let quota = self.any_quota();
        self.model.set_quota(quota).unwrap();
        self.instances.iter().for_each(|instance| instance.set_quota(quota));
    }

    fn set_local_override(&mut self, key: &str) {
        // Long enough for a charge to be possible under it.
        let (treatment, duration) = (self.any_treatment(), self.any_duration(2 * PERIOD));
        self.model.set_override(key, treatment, duration).unwrap();
        self.instances.iter().for_each(|it| it.set_local_override(key, treatment, duration));
    }

    fn remove_local_override(&mut self, key: &str) {
        let had_one = self.instances.each_ref().map(|it| it.remove_local_override(key));
        assert_eq!(had_one, [self.model.remove_override(key); 2], "seed {}", self.seed);
    }

    fn any_quota(&mut self) -> AnyAlgorithm {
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

    fn any_duration(&mut self, least: Duration) -> Option<Duration> {
        (self.rng.u8(..4) != 0).then(|| least + Duration::from_secs(self.rng.u64(1..40)))
    }
}
