//! Every atomic and lock that orders anything comes from here, so that loom checks the code that ships.

#![cfg_attr(not(feature = "alloc"), allow(unused_imports))]

#[cfg(all(not(ratecore_loom), target_has_atomic = "64"))]
pub(crate) use core::sync::atomic::AtomicU64;
pub(crate) use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(ratecore_loom))]
pub(crate) use core::sync::atomic::{AtomicPtr, fence};

#[cfg(not(ratecore_loom))]
pub(crate) use crossbeam_utils::Backoff;
#[cfg(all(not(ratecore_loom), feature = "std"))]
pub(crate) use parking_lot::{Mutex, MutexGuard};
#[cfg(not(target_has_atomic = "64"))]
pub(crate) use portable_atomic::AtomicU64;
#[cfg(all(not(ratecore_loom), not(feature = "std")))]
pub(crate) use spin::mutex::{SpinMutex as Mutex, SpinMutexGuard as MutexGuard};

#[cfg(ratecore_loom)]
pub(crate) use self::model::*;

#[cfg(ratecore_loom)]
mod model {
    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU64, fence};

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().expect("a model has already failed")
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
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
