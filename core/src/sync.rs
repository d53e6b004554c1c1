//! Every atomic and lock that orders anything comes from here, so that loom checks the code that ships.

#![cfg_attr(not(feature = "alloc"), allow(unused_imports))]

#[cfg(all(not(ratecore_loom), target_has_atomic = "64"))]
pub(crate) use core::sync::atomic::AtomicU64;
/// For a value that orders nothing, and so would only multiply loom's schedules.
#[cfg(target_has_atomic = "64")]
pub(crate) use core::sync::atomic::AtomicU64 as PlainAtomicU64;
pub(crate) use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(ratecore_loom))]
pub(crate) use core::sync::atomic::{AtomicPtr, fence};

#[cfg(not(ratecore_loom))]
pub(crate) use crossbeam_utils::Backoff;
#[cfg(all(not(ratecore_loom), feature = "std"))]
pub(crate) use parking_lot::Mutex;
#[cfg(not(target_has_atomic = "64"))]
pub(crate) use portable_atomic::{AtomicU64, AtomicU64 as PlainAtomicU64};
#[cfg(all(not(ratecore_loom), not(feature = "std")))]
pub(crate) use spin::mutex::SpinMutex as Mutex;
#[cfg(not(ratecore_loom))]
pub(crate) use spin::mutex::SpinMutexGuard as BriefGuard;

#[cfg(ratecore_loom)]
pub(crate) use self::model::*;

/// A lock that is held only briefly, and whose waiters back off as they do for a frozen key.
///
/// Unlocking is a plain store. A lock that parks its waiters needs a swap for that, which stalls
/// until the holder's writes have missed the cache.
#[cfg(all(not(ratecore_loom), feature = "alloc"))]
pub(crate) struct BriefLock<T>(spin::mutex::SpinMutex<T>);

#[cfg(all(not(ratecore_loom), feature = "alloc"))]
impl<T> BriefLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(spin::mutex::SpinMutex::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
        self.0.try_lock()
    }

    #[cold]
    fn wait(&self) -> BriefGuard<'_, T> {
        let backoff = Backoff::new();
        loop {
            backoff.snooze();
            if let Some(guard) = (!self.0.is_locked()).then(|| self.try_lock()).flatten() {
                return guard;
            }
        }
    }
}

#[cfg(ratecore_loom)]
mod model {
    pub(crate) use loom::sync::MutexGuard as BriefGuard;
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU64, fence};

    pub(crate) type BriefLock<T> = Mutex<T>;

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
            self.0.lock().expect("a model has already failed")
        }

        pub(crate) fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }

    pub(crate) struct Backoff;

    impl Backoff {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn spin(&self) {
            loom::hint::spin_loop();
        }

        pub(crate) fn snooze(&self) {
            loom::thread::yield_now();
        }
    }
}
