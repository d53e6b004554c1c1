//! The front door of a small API, on ratecore's public interface alone: plans, a shared budget, and
//! a lockout that counts only failed logins.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use ratecore::{
    CalendarWindow, Decision, Gcra, Limiter, Override, Rate, SlidingLog, UnkeyedLimiter, Zone,
    check_all,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Gate {
    pace: Limiter<String, Gcra>,
    daily: Limiter<String, CalendarWindow>,
    everyone: UnkeyedLimiter<Gcra>,
    failed_logins: Limiter<String, SlidingLog>,
}

impl Gate {
    fn new() -> Result<Self> {
        Ok(Self {
            pace: Limiter::new(Gcra::new("10/min".parse()?, 3)?),
            daily: Limiter::new(CalendarWindow::new("1000/day".parse()?, Zone::UTC)?),
            everyone: UnkeyedLimiter::new(Gcra::new("500/s".parse()?, 1000)?),
            failed_logins: Limiter::new(SlidingLog::new("2/15min".parse()?)?),
        })
    }

    fn call(&self, user: &str, cost: u64) -> Reply {
        let limits = (
            self.pace.request(user, cost),
            self.daily.request(user, cost),
            self.everyone.request(cost),
        );
        check_all(limits).decision.into()
    }

    fn upgrade(&self, user: &str, rate: Rate, duration: Duration) -> Result<()> {
        let plan = Override::Quota(Gcra::new(rate, rate.count())?);
        Ok(self.pace.set_override(user, plan, Some(duration))?)
    }

    /// Charges before verifying, so that concurrent guesses cannot all slip through.
    fn log_in(&self, user: &str, verify: impl FnOnce() -> bool) -> Reply {
        match self.failed_logins.request(user, 1).check_refundable() {
            (denial, None) => denial.into(),
            (_, Some(receipt)) if verify() => {
                self.failed_logins.refund(receipt);
                Reply::Welcome
            }
            _ => Reply::WrongPassword,
        }
    }
}

enum Reply {
    Served { remaining: u64, limit: u64 },
    TooMany { seconds: u128 },
    TooLarge,
    Welcome,
    WrongPassword,
}

impl From<Decision> for Reply {
    fn from(decision: Decision) -> Self {
        match decision.retry_after() {
            _ if decision.is_allowed() => {
                Self::Served { remaining: decision.remaining(), limit: decision.limit() }
            }
            Some(wait) => Self::TooMany { seconds: wait.as_nanos().div_ceil(1_000_000_000) },
            None => Self::TooLarge,
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Served { remaining, limit } => write!(f, "200, {remaining} of {limit} left"),
            Self::TooMany { seconds } => write!(f, "429, retry after {seconds} s"),
            Self::TooLarge => f.write_str("413, more than the limit"),
            Self::Welcome => f.write_str("200, welcome"),
            Self::WrongPassword => f.write_str("401, wrong password"),
        }
    }
}

fn main() -> Result<()> {
    let gate = Gate::new()?;
    for cost in [1, 2, 1, 50] {
        println!("alice calls for {cost}: {}", gate.call("alice", cost));
    }

    gate.upgrade("alice", Rate::per_minute(100), Duration::from_secs(3600))?;
    println!("alice upgrades, and calls for 50: {}", gate.call("alice", 50));

    for password in ["right", "right", "right", "wrong", "wrong", "right"] {
        println!(
            "bob gives the {password} password: {}",
            gate.log_in("bob", || password == "right")
        );
    }
    Ok(())
}
