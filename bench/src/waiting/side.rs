//! The limiters that can be waited for.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use governor::{DefaultDirectRateLimiter, Quota};
use ratecore::{Gcra, Limiter, Rate, UnkeyedLimiter};
use tokio::time::sleep;

use super::trial::{self, Figures, Load, Waitable};

const KEY: &str = "api.example.com";

#[derive(Clone, Copy, Debug)]
pub(super) enum Side {
    Ratecore,
    RatecoreKeyed,
    Governor,
    LeakyBucket,
}

impl Side {
    pub(super) const ALL: [Self; 4] =
        [Self::Ratecore, Self::RatecoreKeyed, Self::Governor, Self::LeakyBucket];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ratecore => "ratecore",
            Self::RatecoreKeyed => "ratecore, keyed",
            Self::Governor => "governor",
            Self::LeakyBucket => "leaky-bucket",
        }
    }

    /// Builds the limiter, spends its burst, and puts it under `load`.
    pub(super) async fn run(self, load: Load) -> Result<Figures> {
        let (rate, burst) = (load.rate, load.burst());
        let gcra = Gcra::new(Rate::per_second(rate.into()), burst.into())?;
        match self {
            Self::Ratecore => {
                let (limiter, start) = (UnkeyedLimiter::new(gcra), Instant::now());
                ensure!(limiter.check_n(burst.into()).is_allowed());
                trial::run(limiter, load, start).await
            }
            Self::RatecoreKeyed => {
                let (limiter, start) = (Limiter::new(gcra), Instant::now());
                ensure!(limiter.check_n(KEY, burst.into()).is_allowed());
                trial::run(limiter, load, start).await
            }
            Self::Governor => {
                let quota = Quota::per_second(rate.try_into()?).allow_burst(burst.try_into()?);
                let (limiter, start) = (governor::RateLimiter::direct(quota), Instant::now());
                ensure!(limiter.check_n(burst.try_into()?)?.is_ok());
                trial::run(limiter, load, start).await
            }
            Self::LeakyBucket => {
                let start = Instant::now();
                let limiter = leaky_bucket::RateLimiter::builder()
                    .interval(Duration::from_secs(burst.into()) / rate)
                    .refill(burst as usize)
                    .max(burst as usize)
                    .initial(0)
                    .build();
                trial::run(limiter, load, start).await
            }
        }
    }
}

impl Waitable for UnkeyedLimiter<Gcra> {
    async fn wait(&self) -> bool {
        self.request(1).wait_async(None, sleep).await.is_allowed()
    }
}

impl Waitable for Limiter<String, Gcra> {
    async fn wait(&self) -> bool {
        self.request(KEY, 1).wait_async(None, sleep).await.is_allowed()
    }
}

impl Waitable for DefaultDirectRateLimiter {
    async fn wait(&self) -> bool {
        self.until_ready().await;
        true
    }
}

impl Waitable for leaky_bucket::RateLimiter {
    async fn wait(&self) -> bool {
        self.acquire_one().await;
        true
    }
}
