//! Running a model under one schedule after another.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Debug;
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

#[derive(Clone, Copy)]
enum Order {
    AtOnce,
    LeftFirst,
    RightFirst,
}

thread_local! {
    /// How [`race`] runs its two sides. All threads of a model share one system thread.
    static ORDER: Cell<Order> = const { Cell::new(Order::AtOnce) };
}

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

/// Asserts that a model's [`race`] has just the two results that it has when one side runs after
/// the other, and that those differ.
#[track_caller]
pub fn explore_atomic<T: Ord + Debug + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> T + Copy + Send + Sync + 'static,
) {
    let [mut in_turn, mut reversed, at_once] = [Order::LeftFirst, Order::RightFirst, Order::AtOnce]
        .map(|order| {
            ORDER.set(order);
            explore_within(preemptions, model)
        });
    assert_ne!(in_turn, reversed, "the result does not show the order");
    in_turn.append(&mut reversed);
    assert_eq!(at_once, in_turn);
}

/// Runs `left` and `right` at once, and returns when both have.
pub fn race<S: 'static, L: 'static, R>(
    shared: &Arc<S>,
    left: impl FnOnce(&S) -> L + 'static,
    right: impl FnOnce(&S) -> R,
) -> (L, R) {
    match ORDER.get() {
        Order::AtOnce => {}
        Order::LeftFirst => return (left(shared), right(shared)),
        Order::RightFirst => {
            let right = right(shared);
            return (left(shared), right);
        }
    }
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
