//! A clock that reads the processor's counter, and follows the operating system's time.
//!
//! An *anchor* pairs one count with one system time. It is open for [`SPAN`], and meanwhile the
//! time is a multiplication away. The first reader whose count lies outside the span closes the
//! anchor, and readers ask the system until a new one opens. So one comparison corrects drift and
//! catches a counter that has reset, jumped or changed its pace.
//!
//! Time never goes backwards, for two reasons. An anchor errs towards being early, so it never
//! reads less than the system did. And closing it leaves its end as a floor under later readings.

use super::calibration::{Calibration, SCALE_BITS, SPAN, Sample};
use crate::Nanos;
use crate::sync::{Acquire, AtomicU64, Mutex, Relaxed, Release};

/// Set in [`AnchoredClock::state`] while no anchor is open.
const CLOSED: u64 = 1 << 63;

/// The two clocks of a machine.
pub trait Machine {
    /// The counter. The processor may read it ahead of earlier instructions.
    fn count(&self) -> u64;

    /// The counter, read after all earlier loads.
    fn ordered_count(&self) -> u64;

    /// The operating system's monotonic time.
    fn system_time(&self) -> Nanos;
}

/// The system's time, at the cost of reading a counter. No reader ever waits for another.
pub struct AnchoredClock {
    /// The open anchor's time, or [`CLOSED`] and the least time that a reading may give. It only
    /// rises, so it also tells one anchor from the next.
    state: AtomicU64,
    first_count: AtomicU64,
    /// How many counts the anchor is open for.
    counts: AtomicU64,
    /// Nanoseconds per count, with [`SCALE_BITS`] bits of fraction.
    scale: AtomicU64,
    /// Nonzero once the counter is not to be read again.
    has_given_up: AtomicU64,
    /// Its holder alone may open an anchor.
    calibration: Mutex<Calibration>,
}

macro_rules! closed_clock {
    () => {
        Self {
            state: AtomicU64::new(CLOSED),
            first_count: AtomicU64::new(0),
            counts: AtomicU64::new(0),
            scale: AtomicU64::new(0),
            has_given_up: AtomicU64::new(0),
            calibration: Mutex::new(Calibration::NEW),
        }
    };
}

impl AnchoredClock {
    /// A clock with no anchor yet.
    #[cfg(not(ratecore_loom))]
    pub const fn new() -> Self {
        closed_clock!()
    }

    /// A clock with no anchor yet. loom's atomics have no constant constructors.
    #[cfg(ratecore_loom)]
    pub fn new() -> Self {
        closed_clock!()
    }

    /// Uses only the system's time from the end of this anchor on.
    pub fn give_up_counter(&self) {
        self.has_given_up.store(1, Relaxed);
    }

    /// The time on `machine`, which must be the same on every call.
    #[inline(always)]
    pub fn now(&self, machine: impl Machine) -> Nanos {
        // Acquire pairs with the Release of the state in `open`, which publishes the anchor.
        let state = self.state.load(Acquire);
        match self.read(state, || machine.count()) {
            Some(now) => now,
            None => self.now_unanchored(machine),
        }
    }

    /// The time by the anchor that `state` names, if that is still open and the count is in its span.
    #[inline(always)]
    fn read(&self, state: u64, count: impl FnOnce() -> u64) -> Option<Nanos> {
        if state & CLOSED != 0 {
            return None;
        }
        // These loads pair with the Releases in `open`. A reader that sees part of the next anchor
        // therefore also sees that this one was closed.
        let elapsed = count().wrapping_sub(self.first_count.load(Acquire));
        if elapsed >= self.counts.load(Acquire) {
            return None;
        }
        let nanos = elapsed.wrapping_mul(self.scale.load(Acquire)) >> SCALE_BITS;
        (self.state.load(Relaxed) == state).then_some(state + nanos)
    }

    #[cold]
    #[inline(never)]
    fn now_unanchored(&self, machine: impl Machine) -> Nanos {
        let mut state = self.state.load(Acquire);
        while state & CLOSED == 0 {
            // The first count may only have been read early, or the anchor replaced meanwhile.
            if let Some(now) = self.read(state, || machine.ordered_count()) {
                return now;
            }
            // Left open, the anchor could serve an old time to a core whose counter is behind.
            let closed = CLOSED | (state + SPAN);
            let outcome = self.state.compare_exchange(state, closed, Acquire, Acquire);
            state = outcome.err().unwrap_or(closed);
        }
        let now = machine.system_time();
        if self.has_given_up.load(Relaxed) == 0 {
            self.calibrate(&machine, now);
        }
        now.max(state & !CLOSED)
    }

    /// Takes a sample, and opens an anchor on it if the counter has kept a steady pace.
    fn calibrate(&self, machine: &impl Machine, before: Nanos) {
        let Some(mut calibration) = self.calibration.try_lock() else { return };
        let sample =
            Sample { before, count: machine.ordered_count(), after: machine.system_time() };
        let scale = calibration.observe(sample);
        if calibration.cores_disagree() {
            self.give_up_counter();
        } else if let Some(scale) = scale {
            self.open(sample, scale);
        }
    }

    fn open(&self, sample: Sample, scale: u64) {
        // Relaxed: an open state was stored under the lock that is held here.
        let state = self.state.load(Relaxed);
        if state & CLOSED != 0 && sample.after >= state & !CLOSED {
            self.first_count.store(sample.count, Release);
            self.counts.store((SPAN << SCALE_BITS) / scale, Release);
            self.scale.store(scale, Release);
            self.state.store(sample.after, Release);
        }
    }
}

#[cfg(test)]
mod tests;
