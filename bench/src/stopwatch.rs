//! Times single calls, which are too short for the operating system's clock.

use std::hint::black_box;
use std::time::Duration;

pub(crate) struct Stopwatch {
    clock: quanta::Clock,
    ticks: Vec<u64>,
}

impl Stopwatch {
    pub(crate) fn with_capacity(calls: usize) -> Self {
        Self { clock: quanta::Clock::new(), ticks: Vec::with_capacity(calls) }
    }

    #[inline(always)]
    pub(crate) fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let start = self.read();
        let result = black_box(call());
        let ticks = self.read().saturating_sub(start);
        self.ticks.push(ticks);
        result
    }

    /// How long each call took.
    pub(crate) fn into_times(self) -> impl Iterator<Item = Duration> {
        self.ticks.into_iter().map(move |ticks| self.clock.delta(0, ticks))
    }

    /// Fenced on both sides, or the processor would overlap the reading with the call.
    #[inline(always)]
    fn read(&self) -> u64 {
        finish_instructions();
        let ticks = self.clock.raw();
        finish_instructions();
        ticks
    }
}

#[inline(always)]
#[allow(unsafe_code, reason = "the standard library has no fence for instructions")]
fn finish_instructions() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it only orders others.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: both instructions only order others.
    unsafe {
        std::arch::asm!("dsb ishld", "isb", options(nostack, preserves_flags));
    }
}
