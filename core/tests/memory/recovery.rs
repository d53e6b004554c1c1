//! One refill time after any flood, traffic that fits a fresh limiter gets the same decisions from
//! the flooded one.

use std::env;
use std::time::Duration;

use ratecore::{AnyAlgorithm, CallerTime, Decision, Override};

use crate::KIB;
use crate::common::{ByBytes, KEY_LENGTHS, MINUTE, Name, SECOND, START};
use crate::common::{every_algorithm, log, refill_time, seeded, window};

/// Set `RECOVERY_SEEDS` to try more.
const SEEDS: u64 = 32;

/// The `SplitMix64` generator.
struct Rng(u64);

impl Rng {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % end as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

/// Logs are there more than once, as they use memory in the most ways.
fn quotas() -> Vec<AnyAlgorithm> {
    let logs = ["1000/min", "999/min", "998/min"].map(|text| log(text).into());
    let too_wide_for_a_slot = window("1_000_000_000_000/min", 128).into();
    every_algorithm("1000/min").into_iter().chain(logs).chain([too_wide_for_a_slot]).collect()
}

/// An endless crowd of new keys, in batches whose keys take turns.
#[derive(Clone, Debug)]
struct Traffic {
    lengths: [usize; 3],
    calls: u32,
    batch: u32,
    /// One key in `special` is under the plan, and another has it as an override for a while.
    plan: AnyAlgorithm,
    special: Option<u32>,
    /// Whether keys move to the plan halfway through their calls, which sets their usage aside.
    switches: bool,
    gap: Duration,
    first_id: u32,
}

impl Traffic {
    fn new(rng: &mut Rng, first_id: u32) -> Self {
        let lengths = [(); 3].map(|()| rng.pick(&KEY_LENGTHS));
        Self {
            lengths: rng.pick(&[lengths, [lengths[0]; 3]]),
            calls: rng.pick(&[1, 1, 2, 4, 30, 200]),
            batch: rng.pick(&[1, 20, 200]),
            plan: rng.pick(&quotas()),
            special: rng.pick(&[Some(2), Some(10), None, None]),
            switches: rng.below(3) == 0,
            gap: Duration::from_nanos(rng.pick(&[0, 1, 1_000, 50_000])),
            first_id,
        }
    }

    /// `None` if there was no room for an override.
    fn call(&self, limiter: &ByBytes, turn: u32, start: Duration) -> Option<Decision> {
        let (at, call) = (start + self.gap * turn, turn / self.batch % self.calls);
        let id = self.first_id + turn / (self.batch * self.calls) * self.batch + turn % self.batch;
        let role = self.special.map(|special| id % special);
        Name { len: self.lengths[id as usize % 3], id }.with_bytes(|key| {
            if role == Some(1) && call == 0 {
                limiter
                    .set_override_at(key, Override::Quota(self.plan), Some(20 * SECOND), at)
                    .ok()?;
            }
            let has_plan = role == Some(0) && (!self.switches || call >= self.calls / 2);
            Some(limiter.under(has_plan.then_some(&self.plan)).check_at(key, at))
        })
    }
}

fn is_exact(outcome: Option<Decision>) -> bool {
    outcome.is_some_and(|decision| !decision.is_overflow())
}

fn flood_and_compare(seed: u64) {
    const MOST_CALLS: u32 = 120_000;
    let rng = &mut Rng(seed);
    let (algorithm, budget) = (rng.pick(&quotas()), rng.pick(&[64, 200, 600, 1_500]) * KIB);
    let [flooded, fresh] = [(); 2].map(|()| {
        ByBytes::with_options(algorithm, CallerTime, seeded().memory_budget(budget).unwrap())
    });

    let floods: Vec<_> = (0..=rng.below(3) as u32).map(|it| Traffic::new(rng, it << 24)).collect();
    let mut now = START;
    for flood in &floods {
        // Going on well past the first overflow takes the reserves too.
        let (mut turns, mut overflowed) = (0, 0);
        while turns < MOST_CALLS && overflowed < 200 + turns / 4 {
            overflowed += u32::from(!is_exact(flood.call(&flooded, turns, now)));
            turns += 1;
        }
        now += flood.gap * turns;
    }
    // An override's usage carries over when it ends.
    let has_overrides = floods.iter().any(|flood| flood.special.is_some());
    let refill = quotas().into_iter().map(refill_time).max().unwrap_or(MINUTE);
    now += refill + if has_overrides { 20 * SECOND } else { START };

    // It fits while the fresh limiter says so. Sometimes its keys are the flood's own.
    let first_id = rng.pick(&[0, 1 << 30]);
    let traffic = Traffic::new(rng, first_id);
    for turn in 0..MOST_CALLS {
        let expected = traffic.call(&fresh, turn, now);
        if !is_exact(expected) {
            break;
        }
        let outcome = traffic.call(&flooded, turn, now);
        // A flood can leave the first small slabs of other sizes, which is worth a block at most.
        if outcome != expected && fresh.stats().needed_bytes + 16 * KIB >= budget {
            break;
        }
        assert_eq!(
            outcome,
            expected,
            "seed {seed}, turn {turn}, {:?} against {:?}, {traffic:?} after {floods:?}, {algorithm:?}",
            flooded.stats(),
            fresh.stats(),
        );
    }
}

#[test]
fn a_flooded_limiter_decides_as_a_fresh_one_does_one_refill_time_later() {
    let seeds = env::var("RECOVERY_SEEDS").map_or(SEEDS, |text| text.parse().unwrap());
    (0..seeds).for_each(flood_and_compare);
}
