//! The default clock.

/// The processor's time-stamp counter where the operating system trusts it, and the monotonic
/// clock elsewhere. It needs the `std` feature.
///
/// The first one in a process calibrates the counter, which takes up to 200 ms.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    #[cfg(feature = "std")]
    tsc_scale: Option<core::num::NonZeroU64>,
    /// Without std the type only fills the limiters' default parameter.
    #[cfg(not(feature = "std"))]
    _never: core::convert::Infallible,
}

#[cfg(feature = "std")]
mod source {
    use core::num::NonZeroU64;
    use std::sync::LazyLock;
    use std::time::Instant;

    use super::SystemClock;
    use crate::clock::nanos;
    use crate::{Clock, Nanos, raw};

    /// The counter, where it can be trusted.
    static COUNTER: LazyLock<Option<quanta::Clock>> =
        LazyLock::new(|| counter_is_trusted().then(quanta::Clock::new));

    /// Nanoseconds per count in units of 2^-64, if `counter` runs at over 1 GHz. Where quanta
    /// has fallen back to the monotonic clock, it does not.
    ///
    /// quanta detects and calibrates the counter, but its read is a call, and a check is short
    /// enough for that to show.
    fn tsc_scale(counter: &quanta::Clock) -> Option<NonZeroU64> {
        let is_fast = counter.delta_as_nanos(0, 1 << 32) < 1 << 32;
        NonZeroU64::new(counter.delta_as_nanos(0, u64::MAX)).filter(|_| is_fast)
    }

    /// quanta goes by CPUID alone, which says nothing of cores that are out of step. Linux watches
    /// for that, and then moves to another clock source.
    fn counter_is_trusted() -> bool {
        const CLOCK_SOURCE: &str =
            "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        cfg!(target_os = "linux")
            && std::fs::read_to_string(CLOCK_SOURCE)
                .is_ok_and(|name| matches!(name.trim(), "tsc" | "arch_sys_counter"))
    }

    impl SystemClock {
        /// The process's clock. All of them read the same time.
        pub fn new() -> Self {
            Self { tsc_scale: COUNTER.as_ref().and_then(tsc_scale) }
        }
    }

    impl Default for SystemClock {
        fn default() -> Self {
            Self::new()
        }
    }

    impl Clock for SystemClock {
        #[inline(always)]
        fn now(&self) -> Nanos {
            match (self.tsc_scale, raw::TSC) {
                (Some(scale), Some(read)) => {
                    ((u128::from(read()) * u128::from(scale.get())) >> 64) as Nanos
                }
                _ => now_by_call(),
            }
        }

        #[inline]
        fn now_ordered(&self) -> Nanos {
            raw::finish_loads();
            self.now()
        }

        #[inline(always)]
        fn is_system(&self) -> bool {
            true
        }
    }

    #[cold]
    #[inline(never)]
    fn now_by_call() -> Nanos {
        COUNTER.as_ref().map_or_else(monotonic, |counter| counter.delta_as_nanos(0, counter.raw()))
    }

    fn monotonic() -> Nanos {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        nanos(ORIGIN.elapsed())
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn every_source_keeps_the_monotonic_clocks_pace() {
            let clock = SystemClock::new();
            let sources: [&dyn Fn() -> Nanos; 3] =
                [&|| clock.now_ordered(), &now_by_call, &monotonic];
            for (index, now) in sources.into_iter().enumerate() {
                let outer = Instant::now();
                let start = now();
                let inner = Instant::now();
                while inner.elapsed().as_millis() < 10 {}
                let least = nanos(inner.elapsed());
                let measured = now() - start;
                let most = nanos(outer.elapsed());
                assert!((least / 100 * 99..most / 100 * 101).contains(&measured), "source {index}");
            }
        }
    }
}
