//! The default clock.

/// The processor's time-stamp counter where the operating system trusts it, and the monotonic
/// clock elsewhere. It needs the `std` feature.
///
/// The first one in a process calibrates the counter, which takes up to 200 ms.
#[derive(Clone, Debug)]
pub struct SystemClock {
    #[cfg(feature = "std")]
    source: source::Source,
    /// Without std the type only fills the limiters' default parameter.
    #[cfg(not(feature = "std"))]
    _never: core::convert::Infallible,
}

#[cfg(feature = "std")]
mod source {
    use std::sync::LazyLock;
    use std::time::Instant;

    use super::SystemClock;
    use crate::clock::nanos;
    use crate::{Clock, Nanos, raw};

    const SCALE_BITS: u32 = 32;

    #[derive(Clone, Debug)]
    pub(super) enum Source {
        /// `scale` is nanoseconds per count. A fixed shift is cheaper than quanta's own scaling.
        Counter {
            counter: quanta::Clock,
            scale: u64,
        },
        Monotonic(Instant),
    }

    impl Source {
        fn new(counter_is_trusted: bool) -> Self {
            if counter_is_trusted {
                let counter = quanta::Clock::new();
                Self::Counter { scale: counter.delta_as_nanos(0, 1 << SCALE_BITS), counter }
            } else {
                Self::Monotonic(Instant::now())
            }
        }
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
            static SOURCE: LazyLock<Source> = LazyLock::new(|| Source::new(counter_is_trusted()));
            Self { source: SOURCE.clone() }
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
            match &self.source {
                Source::Counter { counter, scale } => {
                    ((u128::from(counter.raw()) * u128::from(*scale)) >> SCALE_BITS) as Nanos
                }
                Source::Monotonic(origin) => since(origin),
            }
        }

        #[inline]
        fn now_ordered(&self) -> Nanos {
            raw::finish_loads();
            self.now()
        }
    }

    #[inline(never)]
    fn since(origin: &Instant) -> Nanos {
        nanos(origin.elapsed())
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn both_sources_keep_the_monotonic_clocks_pace() {
            for trusted in [counter_is_trusted(), false] {
                let clock = SystemClock { source: Source::new(trusted) };
                let outer = Instant::now();
                let start = clock.now_ordered();
                let inner = Instant::now();
                while inner.elapsed().as_millis() < 10 {}
                let least = nanos(inner.elapsed());
                let measured = clock.now_ordered() - start;
                let most = nanos(outer.elapsed());
                assert!((least / 100 * 99..most / 100 * 101).contains(&measured), "{clock:?}");
            }
        }
    }
}
