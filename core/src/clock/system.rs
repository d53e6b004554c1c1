//! The default clock.

/// The operating system's monotonic time. It needs the `std` feature.
///
/// Where the processor's counter is sound, a reading takes only that and a multiplication, and
/// about one reading in each millisecond asks the system, to stay in step with it.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    #[cfg(feature = "std")]
    _started: (),
    /// Without std the type only fills the limiters' default parameter.
    #[cfg(not(feature = "std"))]
    _never: core::convert::Infallible,
}

#[cfg(feature = "std")]
impl SystemClock {
    /// The process's clock. All of them read the same time.
    pub fn new() -> Self {
        source::start();
        Self { _started: () }
    }
}

#[cfg(feature = "std")]
impl Default for SystemClock {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "std")]
impl crate::Clock for SystemClock {
    #[inline(always)]
    fn now(&self) -> crate::Nanos {
        source::now()
    }

    #[inline]
    fn now_ordered(&self) -> crate::Nanos {
        source::now_ordered()
    }

    #[inline(always)]
    fn is_system(&self) -> bool {
        true
    }
}

/// Processors whose counter the clock can read.
#[cfg(all(feature = "std", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod source {
    use std::sync::{LazyLock, Once};
    use std::time::Instant;

    use crate::clock::anchor::{AnchoredClock, Machine};
    use crate::clock::{host, nanos};
    use crate::{Nanos, raw};

    #[cfg(not(ratecore_loom))]
    static CLOCK: AnchoredClock = AnchoredClock::new();
    #[cfg(ratecore_loom)]
    static CLOCK: LazyLock<AnchoredClock> = LazyLock::new(AnchoredClock::new);

    struct ThisMachine;

    impl Machine for ThisMachine {
        #[inline(always)]
        fn count(&self) -> u64 {
            raw::read_counter()
        }

        fn ordered_count(&self) -> u64 {
            raw::finish_loads();
            raw::read_counter()
        }

        #[inline]
        fn system_time(&self) -> Nanos {
            static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
            nanos(ORIGIN.elapsed())
        }
    }

    pub(super) fn start() {
        static HOST_IS_CHECKED: Once = Once::new();
        HOST_IS_CHECKED.call_once(|| {
            if !host::counter_is_sound() {
                CLOCK.give_up_counter();
            }
        });
    }

    #[inline(always)]
    pub(super) fn now() -> Nanos {
        CLOCK.now(ThisMachine)
    }

    #[inline]
    pub(super) fn now_ordered() -> Nanos {
        raw::finish_loads();
        now()
    }
}

/// Every other processor, where quanta asks the system and so has nothing to calibrate.
#[cfg(all(feature = "std", not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod source {
    use std::sync::LazyLock;

    pub(super) use self::now as now_ordered;
    use crate::Nanos;

    static CLOCK: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

    pub(super) fn start() {
        LazyLock::force(&CLOCK);
    }

    #[inline]
    pub(super) fn now() -> Nanos {
        CLOCK.raw()
    }
}
