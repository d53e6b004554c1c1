//! Saving a keyed limiter's usage, and restoring it in another process.

use alloc::vec::Vec;
use core::time::Duration;
use std::io::{self, Read, Write};

use crate::clock::{Time, nanos};
use crate::saved::{Loader, State};
use crate::table::Table;
use crate::{
    Algorithm, CallerTime, Clock, Limiter, Nanos, Options, RestoreError, Restored, TimeSource,
};

impl<K, A: Algorithm, C: Clock> Limiter<K, A, C> {
    /// Writes every live key's usage, override and pause to `out`, while checks go on.
    ///
    /// The keys are in it, so guard it as you would them. `out` needs no buffer of its own.
    ///
    /// ```
    /// use ratecore::{FixedWindow, Limiter};
    ///
    /// let daily = FixedWindow::new("1000/day".parse()?)?;
    /// let (before, mut saved) = (Limiter::new(daily), Vec::new());
    /// assert!(before.check_n("acme", 400).is_allowed());
    /// before.save(&mut saved)?;
    ///
    /// let mut after = Limiter::new(daily);
    /// assert_eq!(after.restore(&saved[..])?.keys, 1);
    /// assert_eq!(after.check("acme").remaining(), 599);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn save(&self, out: impl Write) -> io::Result<()> {
        self.table.store.save(out, ((&self.timeline).ordered(), self.timeline.date()))
    }

    /// Replaces all that the limiter holds with what one has [saved](Self::save).
    ///
    /// It goes on from that limiter's start, so windows turn when they would have, and the time in
    /// between has passed. If its quota differs, usage carries over as for
    /// [`set_quota`](Self::set_quota). It keeps to its own memory budget, but takes over the
    /// other's seed.
    ///
    /// # Errors
    ///
    /// If `input` is not whole and sound. Nothing changes then.
    pub fn restore(&mut self, input: impl Read) -> Result<Restored, RestoreError> {
        self.restore_by(input, 0)
    }
}

/// The callers of both limiters must count time from the same start.
impl<K, A: Algorithm> Limiter<K, A, CallerTime> {
    /// [`save`](Self::save) at `now`.
    ///
    /// # Errors
    ///
    /// As for [`save`](Self::save).
    pub fn save_at(&self, out: impl Write, now: Duration) -> io::Result<()> {
        self.table.store.save(out, (nanos(now), None))
    }

    /// [`restore`](Self::restore) at `now`.
    ///
    /// # Errors
    ///
    /// As for [`restore`](Self::restore).
    pub fn restore_at(
        &mut self,
        input: impl Read,
        now: Duration,
    ) -> Result<Restored, RestoreError> {
        self.restore_by(input, nanos(now))
    }
}

impl<K, A: Algorithm, C: TimeSource> Limiter<K, A, C> {
    fn restore_by(
        &mut self,
        input: impl Read,
        callers_time: Nanos,
    ) -> Result<Restored, RestoreError> {
        let quota = A::from_words(self.table.store.own_quota().to_words());
        let mut loader = Loader::start(input, (quota, true), &self.timeline, callers_time)?;
        let options = Options { budget: self.table.store.budget(), seed: self.seed };
        let mut table = Table::new(loader.quota, &options, loader.wall.clone());
        let saved = loader.header.table.ok_or(RestoreError::OtherKind)?;
        table.store.take_over(saved, loader.header.now.min(loader.now));

        let mut key = Vec::new();
        while let Some(state) = loader.next(&mut key)? {
            match table.store.take_in(table.store.hashed(&key), &state, loader.now) {
                true => loader.restored.keys += 1,
                false => loader.restored.overflowed += 1,
            }
            if let State::Account(account) = &state
                && account.terms.has_own_quota()
            {
                table.pin(&A::from_words(account.usage.quota.to_words()));
            }
        }
        table.store.note_time(loader.now);
        loader.resumption.inspect(|&resumption| self.timeline.resume(resumption));
        self.table = table;
        Ok(loader.restored)
    }
}
