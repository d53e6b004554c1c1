//! A quota as six numbers, for a store that keeps it beside a key's state.

use core::time::Duration;

use crate::algorithm::{Engine, Sealed};
use crate::bucket::Bucket;
use crate::grid::Spacing;
use crate::ledger::Ledger;
use crate::packed::PackedWindow;
use crate::words::{
    CALENDAR_WINDOW, FIXED_WINDOW, IN_FLIGHT, PACKED_WINDOW, SMOOTH_BUCKET, STEPPED_BUCKET,
    WINDOW_WITH_HISTORY,
};
use crate::{AnyAlgorithm, CalendarWindow, InFlight, Rate};

impl AnyAlgorithm {
    /// The quota in a form that can be stored: every release reads these numbers alike, and the
    /// words and lots that are kept under them.
    ///
    /// They are the kind of arithmetic, a grid's marks per period, that period and its offset in
    /// nanoseconds, the limit, and a scale: a bucket's units for a permit or a mark, or the marks
    /// for which a window counts a permit. A calendar has a hash of its zone's name and its unit in
    /// place of the marks and the period, and the day on which a month turns as its scale.
    ///
    /// ```
    /// use ratecore_algorithms::{AnyAlgorithm, SlidingWindow};
    ///
    /// let window = AnyAlgorithm::from(SlidingWindow::new("5/min".parse()?, 4)?);
    /// assert_eq!(window.to_parameters(), [2, 4, 60_000_000_000, 0, 5, 4]);
    /// assert_eq!(AnyAlgorithm::from_parameters(window.to_parameters()), Some(window));
    /// # Ok::<(), ratecore_algorithms::ConfigError>(())
    /// ```
    pub fn to_parameters(&self) -> [u64; 6] {
        let (kind, grid, limit, scale) = match self.engine() {
            Engine::Smooth(window) | Engine::Bucket(window) if window.is_window => {
                (FIXED_WINDOW, window.grid, window.limit, window.per_mark)
            }
            Engine::Calendar(window) => return window.to_parameters(),
            Engine::InFlight(held) => (IN_FLIGHT, held.grid, held.limit, 1),
            Engine::Smooth(bucket) => (SMOOTH_BUCKET, bucket.grid, bucket.limit, bucket.per_permit),
            Engine::Bucket(bucket) => (STEPPED_BUCKET, bucket.grid, bucket.limit, bucket.per_mark),
            Engine::PackedWindow(packed) => (PACKED_WINDOW, packed.grid, packed.limit, packed.span),
            Engine::Ledger(ledger) => (WINDOW_WITH_HISTORY, ledger.grid, ledger.limit, ledger.span),
        };
        [kind, grid.spacing.marks, grid.spacing.period, grid.offset, limit, scale]
    }

    /// The quota that gave these [parameters](Self::to_parameters), or `None` if they make none.
    pub fn from_parameters(parameters: [u64; 6]) -> Option<Self> {
        let [kind, marks, period, offset, limit, scale] = parameters;
        if kind == CALENDAR_WINDOW {
            return CalendarWindow::from_parameters(parameters).map(Self::from);
        }
        let rate = Rate::new(limit, Duration::from_nanos(period)).ok()?;
        if marks == 0 || scale == 0 {
            return None;
        }
        let (spacing, offset) = (Spacing { marks, period }, Duration::from_nanos(offset));
        let bucket = |per_permit, per_mark| {
            let mut bucket =
                Bucket::new(rate, limit, spacing, (per_permit, per_mark), kind == FIXED_WINDOW)
                    .ok()?;
            bucket.grid = bucket.grid.with_offset(offset);
            Some(Self::of(Engine::of(&bucket)))
        };
        match kind {
            SMOOTH_BUCKET => bucket(scale, 1),
            STEPPED_BUCKET | FIXED_WINDOW => bucket(1, scale),
            IN_FLIGHT => InFlight::new(limit).ok().map(Self::from),
            PACKED_WINDOW => {
                let mut packed =
                    PackedWindow::new(spacing, u8::try_from(scale).ok()?.into(), limit)?;
                packed.grid = packed.grid.with_offset(offset);
                Some(Self::of(Engine::PackedWindow(&packed)))
            }
            WINDOW_WITH_HISTORY => {
                let mut ledger = Ledger::new(spacing, scale, limit)?;
                ledger.grid = ledger.grid.with_offset(offset);
                Some(Self::of(Engine::Ledger(&ledger)))
            }
            _ => None,
        }
    }
}
