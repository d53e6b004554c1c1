//! One limiter under one load.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;
use tokio::time::{timeout, timeout_at};

pub(super) trait Waitable: Send + Sync + 'static {
    /// Waits for one permit, and says if it was given.
    fn wait(&self) -> impl Future<Output = bool> + Send;
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    /// Permits a second.
    pub(super) rate: u32,
    pub(super) callers: u32,
    pub(super) cancels: bool,
    pub(super) duration: Duration,
}

impl Load {
    pub(super) fn name(&self) -> String {
        format!("{}/s/{}", self.rate, if self.cancels { "timeout" } else { "patient" })
    }

    pub(super) fn burst(&self) -> u32 {
        self.rate.div_ceil(200)
    }

    fn timeout(&self) -> Option<Duration> {
        self.cancels.then(|| Duration::from_secs(self.callers.into()) / self.rate / 2)
    }
}

#[derive(Debug, Default)]
pub(super) struct Figures {
    pub(super) admitted: u64,
    pub(super) cancelled: u64,
    pub(super) longest_wait: Duration,
    pub(super) share: f64,
    pub(super) cpu: Duration,
}

/// `limiter` had no permits at `start`.
pub(super) async fn run(limiter: impl Waitable, load: Load, start: Instant) -> Result<Figures> {
    let (limiter, cpu) = (Arc::new(limiter), ProcessTime::try_now()?);
    let spawn = |_| tokio::spawn(call(Arc::clone(&limiter), load, start + load.duration));
    let (mut all, mut last_admission) = (Figures::default(), start);
    for caller in Vec::from_iter((0..load.callers).map(spawn)) {
        let (own, last) = caller.await??;
        all.admitted += own.admitted;
        all.cancelled += own.cancelled;
        all.longest_wait = all.longest_wait.max(own.longest_wait);
        last_admission = last_admission.max(last.unwrap_or(start));
    }
    // The end falls between two permits, which at a low rate would count as a loss.
    let span = (last_admission - start).max(load.duration - Duration::from_secs(1) / load.rate);
    let allowed = span.as_secs_f64() * f64::from(load.rate);
    let admitted = all.admitted as f64;
    ensure!(admitted <= allowed + f64::from(load.burst()), "admitted {admitted} of {allowed:.0}");
    ensure!(load.cancels == (all.cancelled != 0), "cancelled {} waits", all.cancelled);
    Ok(Figures { share: admitted / allowed, cpu: cpu.try_elapsed()?, ..all })
}

/// One caller. It also gives the time of its last admission.
async fn call(
    limiter: Arc<impl Waitable>,
    load: Load,
    end: Instant,
) -> Result<(Figures, Option<Instant>)> {
    let (mut own, mut asked_at, mut last_admission) = (Figures::default(), Instant::now(), None);
    let calls = async {
        while asked_at < end {
            let answer = match load.timeout() {
                Some(limit) => timeout(limit, limiter.wait()).await.ok(),
                None => Some(limiter.wait().await),
            };
            let now = Instant::now();
            own.longest_wait = own.longest_wait.max(now - asked_at);
            asked_at = now;
            ensure!(answer != Some(false), "refused a caller");
            if answer.is_none() {
                own.cancelled += 1;
            } else if now < end {
                own.admitted += 1;
                last_admission = Some(now);
            }
        }
        Ok(())
    };
    timeout_at(end.into(), calls).await.unwrap_or(Ok(()))?;
    own.longest_wait = own.longest_wait.max(end.saturating_duration_since(asked_at));
    Ok((own, last_admission))
}
