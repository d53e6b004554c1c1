//! Measures the counter's pace against the system's clock, from samples that readers take anyway.

use crate::Nanos;

/// How long an anchor is open, and the least time over which a pace is measured. However the
/// counter misbehaves, the clock is never further ahead of the system's than this.
pub(super) const SPAN: Nanos = 1_000_000;

/// A scale is in nanoseconds per count, with this many bits of fraction.
pub(super) const SCALE_BITS: u32 = 32;

/// A sample that took longer was interrupted, so the time of its count is too uncertain.
const MAX_SAMPLE_TIME: Nanos = 10_000;

/// Two scales agree if they differ by at most one part in this many.
const TOLERANCE: u64 = 1_000;

/// A reset or a migration steps the counter back once. Twice within this time, it is the thread
/// that has moved, between cores whose counters differ.
const STEP_BACK_MEMORY: Nanos = 10_000_000_000;

/// A count, between two readings of the system's time.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) before: Nanos,
    pub(super) count: u64,
    pub(super) after: Nanos,
}

pub(super) struct Calibration {
    /// The start of the interval that is being measured.
    start: Option<Sample>,
    /// The scale of the interval before it, or zero.
    scale: u64,
    latest_count: u64,
    stepped_back_at: Option<Nanos>,
    cores_disagree: bool,
}

impl Calibration {
    pub(super) const NEW: Self = Self {
        start: None,
        scale: 0,
        latest_count: 0,
        stepped_back_at: None,
        cores_disagree: false,
    };

    pub(super) fn cores_disagree(&self) -> bool {
        self.cores_disagree
    }

    /// Returns the scale if `sample` ends an interval that had the same pace as the one before.
    /// An interval with a jump in it agrees with neither of its neighbours.
    pub(super) fn observe(&mut self, sample: Sample) -> Option<u64> {
        if sample.count < core::mem::replace(&mut self.latest_count, sample.count) {
            let previous = self.stepped_back_at.replace(sample.after);
            self.cores_disagree |=
                previous.is_some_and(|then| sample.after.saturating_sub(then) < STEP_BACK_MEMORY);
            self.start = None;
        }
        if sample.after.saturating_sub(sample.before) > MAX_SAMPLE_TIME {
            return None;
        }
        let start = *self.start.get_or_insert(sample);
        if sample.after < start.after + SPAN {
            return None;
        }
        let scale = largest_scale(start, sample).unwrap_or(0);
        let is_steady = scale != 0 && scale.abs_diff(self.scale) <= scale / TOLERANCE;
        (self.start, self.scale) = (Some(sample), scale);
        is_steady.then_some(scale)
    }
}

/// The largest scale that the two samples allow, so that an anchor never lags the system's time.
fn largest_scale(start: Sample, end: Sample) -> Option<u64> {
    let nanos = u128::from(end.after - start.before) << SCALE_BITS;
    // A count stands for any moment until the next one.
    let counts = end.count.checked_sub(start.count)?.checked_sub(1)?;
    u64::try_from(nanos.checked_div(counts.into())? + 1).ok()
}
