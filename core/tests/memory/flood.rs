//! More keys than the budget holds. `ratecore-bench flood` does the same at full size.

use std::time::Duration;

use allocation_counter::measure;
use ratecore::{Algorithm, AnyAlgorithm, CallerTime};

use crate::KIB;
use crate::common::witness::Witness;
use crate::common::{
    ByBytes, KEY_LENGTHS, MINUTE, Name, SECOND, START, every_algorithm, refill_time, seeded,
};

const QUOTA: &str = "100/min";
const BUDGET: usize = 4096 * KIB;

/// The lengths of a flood's keys: the narrowest slot, the widest, a digest, and all at once.
const FLOODS: [&[usize]; 4] = [&[7], &[119], &[120], &KEY_LENGTHS];
/// A flood comes in a wave each second, and ends before its first keys are idle.
const WAVES: u32 = 50;
/// Witnesses count up from here, and floods from zero.
const FIRST_WITNESS: u32 = 1 << 31;

struct Siege {
    algorithm: AnyAlgorithm,
    lengths: &'static [usize],
    limiter: ByBytes,
}

/// Runs `test` for each algorithm and each flood.
fn for_each_siege(test: impl Fn(Siege)) {
    for algorithm in every_algorithm(QUOTA) {
        for lengths in FLOODS {
            let options = seeded().memory_budget(BUDGET).unwrap();
            let heap = measure(|| {
                let limiter = ByBytes::with_options(algorithm, CallerTime, options);
                test(Siege { algorithm, lengths, limiter });
            });
            assert!(heap.bytes_max <= BUDGET as u64, "{heap:?}, {lengths:?}, {algorithm:?}");
        }
    }
}

impl Siege {
    /// Calls `before_wave` each second. Returns when the flood ended.
    fn flood(&self, mut before_wave: impl FnMut(Duration)) -> Duration {
        // Enough keys to fill the whole budget with their slots alone.
        let slot_bytes = |len: usize| if len > 119 { 32 } else { len + 9 };
        let bytes_per_id: usize = self.lengths.iter().copied().map(slot_bytes).sum();
        let ids_per_wave = (BUDGET / bytes_per_id) as u32 / WAVES;
        for wave in 0..WAVES {
            let at = wave * SECOND;
            before_wave(at);
            for id in wave * ids_per_wave..(wave + 1) * ids_per_wave {
                for &len in self.lengths {
                    let _ = Name { len, id }.check_n_at(&self.limiter, self.algorithm.limit(), at);
                }
            }
        }
        assert!(self.limiter.stats().overflow_decisions > 0, "the flood fitted the budget");
        (WAVES - 1) * SECOND
    }

    fn witnesses(&self, count: u32) -> impl Iterator<Item = Witness> {
        let witness = |id| Witness::new(self.algorithm, Name::of_any_length(id));
        (FIRST_WITNESS..FIRST_WITNESS + count).map(witness)
    }

    /// Returns whether the request was allowed.
    #[track_caller]
    fn check_exactly(&self, witness: &mut Witness, cost: u64, at: Duration) -> bool {
        let (name, Self { algorithm, lengths, limiter }) = (witness.name, self);
        let decision = name.check_n_at(limiter, cost, at);
        witness.judge(decision, cost, at);
        assert!(witness.is_exact(), "{name:?} at {at:?}, flooded by {lengths:?}, {algorithm:?}");
        decision.is_allowed()
    }
}

#[test]
fn an_exhausted_key_stays_denied() {
    for_each_siege(|siege| {
        let mut exhausted: Vec<_> = siege.witnesses(16).collect();
        siege.flood(|at| {
            for witness in &mut exhausted {
                assert_eq!(siege.check_exactly(witness, siege.algorithm.limit(), at), at == START);
            }
        });
    });
}

/// A log and a wide window gain a lot with each admission.
#[test]
fn live_keys_decide_exactly_while_their_histories_grow() {
    for_each_siege(|siege| {
        let mut live: Vec<_> = siege.witnesses(32).collect();
        let mut check_all = |at| {
            for (cost, witness) in (2..5).cycle().zip(&mut live) {
                // A window that turns can leave a key idle. It may then be dropped, and come back
                // as a newcomer to a cell that the flood still holds.
                if at != START && witness.is_idle(at) || !witness.is_exact() {
                    witness.judge(witness.name.check_n_at(&siege.limiter, cost, at), cost, at);
                } else {
                    siege.check_exactly(witness, cost, at);
                }
            }
        };
        let end = siege.flood(&mut check_all);
        // A lot that was held too long would show only when it is due.
        (1..=90).for_each(|second| check_all(end + second * SECOND));
    });
}

#[test]
fn live_keys_decide_exactly_when_the_flood_has_histories_too() {
    for_each_siege(|siege| {
        let mut live = siege.witnesses(1).next().unwrap();
        for second in 0..WAVES {
            let at = second * SECOND;
            siege.check_exactly(&mut live, 1, at);
            for id in (0..1_000).map(|id| id + 1_000 * second) {
                let name = Name { len: siege.lengths[0], id };
                for call in 0..8 {
                    let _ = name.check_n_at(&siege.limiter, 1, at + Duration::from_nanos(call));
                }
            }
        }
    });
}

#[test]
fn newcomers_of_every_length_are_exact_one_refill_time_later() {
    for_each_siege(|siege| {
        let at = siege.flood(|_| {}) + refill_time(siege.algorithm);
        for mut newcomer in siege.witnesses(1_600) {
            let costs = [1, siege.algorithm.limit() - 1, 1];
            let allowed = costs.map(|cost| siege.check_exactly(&mut newcomer, cost, at));
            assert_eq!(allowed, [true, true, false]);
        }
    });
}

#[test]
fn steady_churn_reaches_a_flat_level() {
    const KEYS_PER_MINUTE: u32 = 6_000;
    for algorithm in every_algorithm(QUOTA) {
        let limiter = ByBytes::with_options(algorithm, CallerTime, seeded());
        let heap_added = |first_minute: u32, minutes: u32| {
            let ids = first_minute * KEYS_PER_MINUTE..(first_minute + minutes) * KEYS_PER_MINUTE;
            let churn = || {
                for id in ids {
                    let at = id * (MINUTE / KEYS_PER_MINUTE);
                    // Each key calls again a second later, and so has a history to give back.
                    for name in [id, id.wrapping_sub(100)].map(Name::of_any_length) {
                        assert!(name.check_n_at(&limiter, 1, at).is_allowed());
                    }
                }
            };
            measure(churn).bytes_current
        };
        // Shards that are nearly large enough split one by one, as chance fills them.
        let (level, drift) = (heap_added(0, 60), heap_added(60, 30));
        assert!(drift.abs() < level / 10, "{level} bytes, then {drift} more, {algorithm:?}");
        assert_eq!(limiter.stats().overflow_decisions, 0);
    }
}
