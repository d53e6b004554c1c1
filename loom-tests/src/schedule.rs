//! Running a model under one schedule after another.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use loom::model::Builder;
use loom::sync::atomic::AtomicU8;
use loom::thread;

/// Setting up a table takes more steps than loom allows by default.
const MAX_STEPS: usize = 100_000;
/// Unbounded, a race against a sweep or split is too slow for every change. Set
/// `LOOM_MAX_PREEMPTIONS` to search further.
const MAX_PREEMPTIONS: usize = 3;

/// Runs `model` under each schedule and each stale read that loom finds. Returns its distinct
/// results, so that a test can show that it reached the case it is about.
pub fn explore<T: Ord + Send + 'static>(
    model: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    explore_within(MAX_PREEMPTIONS, model)
}

/// [`explore`] with fewer preemptions, for a model whose stale reads already multiply its schedules.
pub fn explore_within<T: Ord + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    let results = Arc::new(Mutex::new(BTreeSet::new()));
    let collected = Arc::clone(&results);
    let mut builder = Builder::new();
    builder.max_branches = MAX_STEPS;
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        let result = model();
        collected.lock().unwrap().insert(result);
    });
    std::mem::take(&mut results.lock().unwrap())
}

/// Runs `left` and `right` at once, and returns when both have.
pub fn race<S: 'static, L: 'static, R>(
    shared: &Arc<S>,
    left: impl FnOnce(&S) -> L + 'static,
    right: impl FnOnce(&S) -> R,
) -> (L, R) {
    // loom compares a store only with the atomic's latest access, so a writer's own load hides a
    // reader that ran first. Contending for this makes each thread go first, and orders nothing.
    let start = Arc::new(AtomicU8::new(0));
    let spawned = thread::spawn({
        let (shared, start) = (Arc::clone(shared), Arc::clone(&start));
        move || {
            start.fetch_add(1, Relaxed);
            left(&shared)
        }
    });
    start.fetch_add(1, Relaxed);
    let right = right(shared);
    (spawned.join().unwrap(), right)
}
