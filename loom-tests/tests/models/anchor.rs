//! The system clock replaces its anchor while another thread reads it.

use std::cell::Cell;
use std::sync::Arc;

use ratecore::{AnchoredClock, Machine, Nanos};
use ratecore_loom_tests::{explore, race};

/// How long an anchor is open.
const SPAN: Nanos = 1_000_000;

/// Its cells are not loom's, so a reading of either clock is never stale.
struct FakeMachine {
    clock: AnchoredClock,
    time: Cell<Nanos>,
    count: Cell<u64>,
}

impl Machine for &FakeMachine {
    fn count(&self) -> u64 {
        self.count.get()
    }

    fn ordered_count(&self) -> u64 {
        self.count.get()
    }

    fn system_time(&self) -> Nanos {
        self.time.get()
    }
}

impl FakeMachine {
    /// A machine whose first anchor has just opened, at two spans.
    #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads share one system thread")]
    fn anchored() -> Arc<Self> {
        let machine = Self { clock: AnchoredClock::new(), time: 0.into(), count: 0.into() };
        for nanos in [0, SPAN, SPAN] {
            machine.now_after(nanos);
        }
        Arc::new(machine)
    }

    fn now_after(&self, nanos: Nanos) -> Nanos {
        self.time.update(|time| time + nanos);
        self.count.update(|count| count + 2 * nanos);
        self.clock.now(self)
    }

    /// Two readings, which must be in order and true. Returns the first in half spans.
    fn read_twice(&self, nanos: Nanos) -> u64 {
        let earliest = self.time.get() + nanos;
        let [first, second] = [nanos, 0].map(|nanos| self.now_after(nanos));
        assert!(earliest <= first && first <= second, "{earliest}, {first}, {second}");
        assert!(second <= self.time.get() + 1, "{second} is ahead of {}", self.time.get());
        first / (SPAN / 2)
    }
}

#[test]
fn a_reader_never_mixes_two_anchors() {
    let seen = explore(|| {
        let machine = FakeMachine::anchored();
        machine.now_after(SPAN / 2);
        race(&machine, |machine| machine.read_twice(0), |machine| machine.read_twice(SPAN)).0
    });
    assert_eq!(Vec::from_iter(seen), [5, 7]);
}

#[test]
fn two_threads_that_outlive_an_anchor_both_read_true_time() {
    let seen = explore(|| {
        let machine = FakeMachine::anchored();
        race(&machine, |machine| machine.read_twice(SPAN), |machine| machine.read_twice(SPAN)).0
    });
    assert_eq!(Vec::from_iter(seen), [6, 8]);
}
