//! The anchored clock on a machine whose counter misbehaves on demand.

use core::cell::Cell;
use core::time::Duration;

use super::*;
use crate::{CallerTime, Clock, Gcra, UnkeyedLimiter};

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1_000 * MILLISECOND;
/// How long the system takes to tell the time.
const SYSTEM_CALL: Nanos = 20;
/// Shorter than a span, and no divisor of it.
const STEP: Nanos = 37_000;

struct FakeMachine {
    clock: AnchoredClock,
    time: Cell<Nanos>,
    count: Cell<f64>,
    counts_per_nano: Cell<f64>,
    /// What the core that runs the thread adds to the count.
    core_offset: Cell<u64>,
    system_calls: Cell<u64>,
    counter_reads: Cell<u64>,
}

impl Machine for &FakeMachine {
    fn count(&self) -> u64 {
        self.counter_reads.update(|reads| reads + 1);
        self.count.get() as u64 + self.core_offset.get()
    }

    fn ordered_count(&self) -> u64 {
        self.count()
    }

    fn system_time(&self) -> Nanos {
        self.system_calls.update(|calls| calls + 1);
        self.pass(SYSTEM_CALL);
        self.time.get()
    }
}

impl Clock for FakeMachine {
    fn now(&self) -> Nanos {
        self.clock.now(self)
    }
}

impl FakeMachine {
    /// A machine that has been up for an hour.
    fn new(counts_per_nano: f64) -> Self {
        Self {
            clock: AnchoredClock::new(),
            time: Cell::new(0),
            count: Cell::new(3_600e9 * counts_per_nano),
            counts_per_nano: Cell::new(counts_per_nano),
            core_offset: Cell::new(0),
            system_calls: Cell::new(0),
            counter_reads: Cell::new(0),
        }
    }

    fn pass(&self, nanos: Nanos) {
        self.time.update(|time| time + nanos);
        self.count.update(|count| count + nanos as f64 * self.counts_per_nano.get());
    }

    /// Checks a limiter at every step for three seconds, beside one on the true time.
    /// `disturb` is given each step's number. Returns the clock's largest error.
    fn run(&self, disturb: impl Fn(u64)) -> Nanos {
        let quota = Gcra::new("100/s".parse().unwrap(), 5).unwrap();
        let limiter = UnkeyedLimiter::with_clock(quota, self);
        let reference = UnkeyedLimiter::with_clock(quota, CallerTime);
        let start = self.time.get();
        let (mut admitted, mut due, mut last, mut worst) = (0_u64, 0, 0, 0);
        for step in 0..3 * SECOND / STEP {
            self.pass(STEP);
            disturb(step);
            let now = self.now();
            assert!(now >= last, "time went back by {} ns at step {step}", last - now);
            assert!(now <= self.time.get() + SPAN, "over a span ahead at step {step}");
            (last, worst) = (now, worst.max(now.abs_diff(self.time.get())));
            admitted += u64::from(limiter.check().is_allowed());
            let elapsed = Duration::from_nanos(self.time.get() - start);
            due += u64::from(reference.check_at(elapsed).is_allowed());
            // Halfway between two permits, the two must agree exactly.
            if (4..6).contains(&(elapsed.as_millis() % 10)) {
                assert_eq!(admitted, due, "at step {step}");
            }
        }
        assert_eq!(due, 305);
        worst
    }

    /// Whether readings come from the counter, but for one in each span, once it has been measured.
    fn is_anchored(&self) -> bool {
        let [_, system_calls] = [(); 2].map(|()| {
            let before = self.system_calls.get();
            for _ in 0..1_000 {
                self.pass(10_000);
                self.now();
            }
            self.system_calls.get() - before
        });
        system_calls < 50
    }
}

#[test]
fn a_steady_counter_of_any_pace_keeps_the_systems_time() {
    // Apple silicon, a 1 GHz Arm counter, and two x86 processors.
    for counts_per_nano in [0.024, 1.0, 2.596, 5.7] {
        let machine = FakeMachine::new(counts_per_nano);
        assert!(machine.run(|_| {}) < 200);
        assert!(machine.is_anchored());
    }
}

#[test]
fn a_reset_a_jump_or_a_new_pace_costs_about_one_span() {
    let faults: [fn(&FakeMachine); 7] = [
        |machine| machine.count.set(0.0),
        |machine| machine.count.update(|count| count + 1e15),
        |machine| machine.count.update(|count| count + 1e6),
        |machine| machine.count.update(|count| count - 1e9),
        |machine| machine.counts_per_nano.set(5.0),
        |machine| machine.counts_per_nano.set(1.2),
        |machine| machine.counts_per_nano.set(2.6013),
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        // The fault falls on each part of a span in turn.
        for at in (10_000..10_028).step_by(3) {
            let machine = FakeMachine::new(2.6);
            let worst = machine.run(|step| {
                if step == at {
                    fault(&machine);
                }
            });
            // At under half its pace, the counter takes over two spans to leave one.
            assert!(worst < SPAN * 6 / 5, "fault {index} at step {at} was {worst} ns out");
            assert!(machine.is_anchored(), "fault {index} lost the counter");
        }
    }
}

#[test]
fn cores_that_disagree_lose_the_counter_for_good() {
    for steps_on_each_core in [1, 7, 100, 15_000] {
        let machine = FakeMachine::new(2.6);
        let apart = (1.6e9 * 2.6) as u64;
        let worst =
            machine.run(|step| machine.core_offset.set(step / steps_on_each_core % 2 * apart));
        assert!(worst <= SPAN);

        machine.pass(3_600 * SECOND);
        let reads = machine.counter_reads.get();
        assert!(!machine.is_anchored());
        assert_eq!(machine.counter_reads.get(), reads);
    }
}

#[test]
fn a_reset_at_every_suspend_keeps_the_counter() {
    let machine = FakeMachine::new(2.6);
    for _ in 0..5 {
        assert!(machine.is_anchored());
        machine.pass(60 * SECOND);
        machine.now();
        machine.count.set(0.0);
        machine.pass(SECOND);
    }
}

#[test]
fn the_first_reading_after_a_long_silence_is_true() {
    let machine = FakeMachine::new(2.6);
    assert!(machine.is_anchored());
    machine.counts_per_nano.set(2.6001);
    machine.pass(86_400 * SECOND);
    assert!(machine.now().abs_diff(machine.time.get()) <= SYSTEM_CALL);
}

#[test]
fn a_counter_that_is_given_up_is_never_read() {
    let machine = FakeMachine::new(2.6);
    machine.clock.give_up_counter();
    assert_eq!(machine.run(|_| {}), 0);
    assert_eq!(machine.counter_reads.get(), 0);
}
