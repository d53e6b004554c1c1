//! Logs and metrics.

mod offender;
mod refused;

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use metrics::{Key, Label, Level, Metadata, describe_counter, describe_gauge, gauge};
use parking_lot::Mutex;
use ratecore::{Decision, Nanos, Stats};

#[cfg(feature = "redis")]
pub(crate) use self::offender::{Absent, CallerName, LogFields};
pub(crate) use self::offender::{Offender, Present};
use self::refused::MostRefused;
pub use self::refused::Refused;
use crate::{LimitName, Outcome, PolicyName};

const REQUESTS: &str = "ratecore_requests_total";
const OVERFLOWS: &str = "ratecore_overflow_decisions_total";
const METADATA: Metadata<'_> = Metadata::new("ratecore", Level::INFO, Some(module_path!()));

/// A policy logs this many refusals at once, and then one a second.
const LINES_AT_ONCE: u64 = 20;
const SECOND: Nanos = 1_000_000_000;

/// One policy's counters, log and most refused callers. It outlives a reload.
pub(crate) struct Observer {
    name: PolicyName,
    outcomes: [Key; Outcome::ALL.len()],
    overflows: Key,
    announced: Once,
    /// When the log's allowance is whole again.
    log_rested_at: AtomicU64,
    unlogged: AtomicU64,
    refused: Mutex<MostRefused>,
}

impl Observer {
    pub(crate) fn new(name: PolicyName) -> Self {
        let policy = || Label::from_static_parts("policy", name.as_str());
        let outcome = |it: Outcome| Label::from_static_parts("outcome", it.as_str());
        let (log_rested_at, unlogged, refused) = Default::default();
        Self {
            name,
            outcomes: Outcome::ALL.map(|it| Key::from_parts(REQUESTS, vec![policy(), outcome(it)])),
            overflows: Key::from_parts(OVERFLOWS, vec![policy()]),
            announced: Once::new(),
            log_rested_at,
            unlogged,
            refused,
        }
    }

    /// Each counter is looked up anew. An exporter may drop an idle one, and would never hear of a
    /// handle that was kept.
    #[inline]
    pub(crate) fn count(&self, outcome: Outcome, decision: &Decision) {
        self.announced.call_once(|| self.announce());
        add(&self.outcomes[outcome as usize], 1);
        if decision.is_overflow() {
            add(&self.overflows, 1);
        }
    }

    /// Starts each counter at zero, so that its first rise shows as one. This waits for a request,
    /// since an application may load its policies before it installs a recorder.
    fn announce(&self) {
        describe_counter!(REQUESTS, "Requests that a rate limit policy decided");
        describe_counter!(OVERFLOWS, "Decisions that a limit's memory budget had a say in");
        self.outcomes.iter().chain([&self.overflows]).for_each(|key| add(key, 0));
    }

    #[inline(never)]
    pub(crate) fn note_refusal(
        &self,
        limit: LimitName,
        outcome: Outcome,
        now: Nanos,
        offender: &impl Offender,
    ) {
        let caller = offender.caller();
        self.refused.lock().count(limit, caller, now);
        let next = |rested_at: Nanos| {
            let start = rested_at.max(now);
            (start - now < LINES_AT_ONCE * SECOND).then(|| start.saturating_add(SECOND))
        };
        if self.log_rested_at.fetch_update(Relaxed, Relaxed, next).is_err() {
            self.unlogged.fetch_add(1, Relaxed);
            return;
        }
        let unlogged = Some(self.unlogged.swap(0, Relaxed)).filter(|&count| count != 0);
        offender.log(self.name, limit, outcome, unlogged);
    }

    pub(crate) fn most_refused(&self, now: Nanos) -> Vec<Refused> {
        self.refused.lock().list(now)
    }
}

#[inline]
fn add(key: &Key, count: u64) {
    metrics::with_recorder(|recorder| recorder.register_counter(key, &METADATA).increment(count));
}

pub(crate) fn record_memory(limit: &str, stats: &Stats) {
    let gauges = [
        ("ratecore_memory_bytes", "The memory that a limit holds", stats.bytes),
        (
            "ratecore_memory_needed_bytes",
            "How much of its budget its live callers need",
            stats.needed_bytes,
        ),
        ("ratecore_memory_budget_bytes", "A limit's memory budget", stats.budget),
        ("ratecore_live_callers", "Callers with permits in use or an override", stats.live_keys),
    ];
    for (name, meaning, value) in gauges {
        describe_gauge!(name, meaning);
        gauge!(name, "limit" => limit.to_owned()).set(value as f64);
    }
}
