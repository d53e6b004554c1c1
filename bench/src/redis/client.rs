//! One instance of either side, behind the one question that callers ask.

use anyhow::{Result, ensure};
use ratecore::{AnyAlgorithm, FixedWindow, Gcra, Rate, SlidingLog};
use ratecore_redis::{Store, check_all};

use super::TIMEOUT;
use super::backend::Backend;
use super::baseline::Baseline;
use super::row::{Limits, Quota};

type Limiter = ratecore_redis::Limiter<String, AnyAlgorithm>;

/// Clones belong to the same instance, and share its connections.
#[derive(Clone)]
pub(super) enum Client {
    Baseline(Box<Baseline>),
    ThreeBaselines(Box<[Baseline; 3]>),
    One(Limiter),
    Three(Box<[Limiter; 3]>),
}

impl Client {
    pub(super) async fn baseline(backend: &Backend, limits: Limits, quota: Quota) -> Result<Self> {
        let one = Baseline::connect(backend, quota).await?;
        Ok(match limits {
            Limits::Three => Self::ThreeBaselines(Box::new([one.clone(), one.clone(), one])),
            _ => Self::Baseline(Box::new(one)),
        })
    }

    pub(super) fn ratecore(backend: &Backend, limits: Limits) -> Result<Self> {
        let store = Store::builder(&backend.url()).timeout(TIMEOUT).open()?;
        let limiter = |name, algorithm: AnyAlgorithm| store.limiter(name, algorithm);
        Ok(match limits {
            Limits::Gcra(quota) => Self::One(limiter("pace", gcra(quota)?)),
            // 120 a minute would start to deny partway through a run.
            Limits::Log => {
                Self::One(limiter("log", SlidingLog::new(Rate::per_hour(1_000))?.into()))
            }
            Limits::Three => Self::Three(Box::new([
                limiter("pace", gcra(Quota::AMPLE)?),
                limiter("daily", FixedWindow::new(Rate::per_day(100_000))?.into()),
                limiter("overall", gcra(Quota::AMPLE)?),
            ])),
        })
    }

    /// Checks `key`, and says if it was admitted. A fallback is an error.
    pub(super) async fn admits(&mut self, key: &str) -> Result<bool> {
        let decision = match self {
            Self::Baseline(baseline) => return Ok(baseline.check(key).await?.0),
            Self::ThreeBaselines(baselines) => {
                let ([pace, daily, overall], daily_key) =
                    (&mut **baselines, format!("daily:{key}"));
                let (a, b, c) = tokio::try_join!(
                    pace.check(key),
                    daily.check(&daily_key),
                    overall.check("all")
                )?;
                return Ok(a.0 && b.0 && c.0);
            }
            Self::One(limiter) => limiter.check(key).await,
            Self::Three(limiters) => {
                let [pace, daily, overall] = &**limiters;
                let requests =
                    [pace.request(key, 1), daily.request(key, 1), overall.request("all", 1)];
                check_all(requests).await.decision
            }
        };
        ensure!(!decision.is_fallback(), "{key} was decided without Redis");
        Ok(decision.is_allowed())
    }
}

fn gcra(Quota { interval, burst }: Quota) -> Result<AnyAlgorithm> {
    Ok(Gcra::new(Rate::new(1, interval)?, burst)?.into())
}
