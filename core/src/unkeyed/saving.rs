//! Saving an unkeyed limiter's usage, and restoring it in another process.

use alloc::vec::Vec;
use core::time::Duration;
use std::io::{self, Read, Write};

use super::account::State;
use crate::clock::{Time, nanos};
use crate::saved::{self, Header, Loader, Saver};
use crate::{
    Algorithm, CallerTime, Clock, Nanos, RestoreError, Restored, TimeSource, UnkeyedLimiter,
};

impl<A: Algorithm, C: Clock> UnkeyedLimiter<A, C> {
    /// Writes the usage, the override and the pause to `out`, as [`Limiter::save`](crate::Limiter::save) does.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn save(&self, out: impl Write) -> io::Result<()> {
        self.save_by(out, (&self.timeline).ordered())
    }

    /// Goes on from what an unkeyed limiter has saved, as [`Limiter::restore`](crate::Limiter::restore) does.
    ///
    /// # Errors
    ///
    /// If `input` is not whole and sound. Nothing changes then.
    pub fn restore(&mut self, input: impl Read) -> Result<Restored, RestoreError> {
        self.restore_by(input, 0)
    }
}

/// The callers of both limiters must count time from the same start.
impl<A: Algorithm> UnkeyedLimiter<A, CallerTime> {
    /// [`save`](Self::save) at `now`.
    ///
    /// # Errors
    ///
    /// As for [`save`](Self::save).
    pub fn save_at(&self, out: impl Write, now: Duration) -> io::Result<()> {
        self.save_by(out, nanos(now))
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

impl<A: Algorithm, C: TimeSource> UnkeyedLimiter<A, C> {
    fn save_by(&self, out: impl Write, now: Nanos) -> io::Result<()> {
        let (account, quota) = self.state.with_account(|it| (it.account.clone(), it.quota));
        let header = Header::new((now, self.timeline.date()), &self.state.wall, None, quota);
        let mut saver = Saver::start(out, &header)?;
        saver.account(&[], &account)?;
        saver.finish()
    }

    fn restore_by(
        &mut self,
        input: impl Read,
        callers_time: Nanos,
    ) -> Result<Restored, RestoreError> {
        let quota = A::from_words(self.state.with_account(|locked| locked.quota).to_words());
        let mut loader = Loader::start(input, (quota, false), &self.timeline, callers_time)?;
        let (first, second) = (loader.next(&mut Vec::new())?, loader.next(&mut Vec::new())?);
        let (Some(saved::State::Account(account)), None) = (first, second) else {
            return Err(RestoreError::Damaged);
        };
        loader.resumption.inspect(|&resumption| self.timeline.resume(resumption));
        self.state = State::new(loader.quota, loader.wall);
        self.state.with_account(|locked| locked.account = account);
        Ok(Restored { keys: 1, ..loader.restored })
    }
}
