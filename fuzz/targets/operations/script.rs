//! The input: a line of [`Setup`], then one [`Operation`] a line. Other lines are skipped.
//!
//! As text, seeds and failures can be read, and keep their meaning when an operation is added.

use std::iter;
use std::str::{FromStr, SplitAsciiWhitespace};

use ratecore::{Override, Rate};

use crate::aim::{Cost, Pause};
use crate::reference::{Kind, Quota, Time};
use crate::run::{Ask, Operation};

/// `KEYS BUDGET ALGORITHM RATE OFFSET`, as in `text 64 gcra 5 10/s 0`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) keys: Keys,
    /// In KiB. With 0 the limiter has its default, which no script can fill.
    pub(crate) budget: u16,
    pub(crate) quota: Quota,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Keys {
    /// Integers, with the time passed to each call.
    Numbers,
    /// Integers, with the time read from a clock.
    Clocked,
    /// Strings of many lengths.
    Text,
}

pub(crate) fn setup(line: &str) -> Option<Setup> {
    let mut words = Words::new(line);
    let keys = match words.word()? {
        "numbers" => Keys::Numbers,
        "clocked" => Keys::Clocked,
        "text" => Keys::Text,
        _ => return None,
    };
    Some(Setup { keys, budget: words.value()?, quota: words.quota()? })
}

pub(crate) fn operation(line: &str) -> Option<Operation> {
    let mut words = Words::new(line);
    Some(match words.word()? {
        "check" => Operation::Check(words.ask()?),
        "drain" => Operation::Check((words.key()?, Cost::Available(words.value()?))),
        "peek" => Operation::Peek(words.ask()?),
        "reserve" => Operation::Reserve(words.ask()?),
        "charge" => Operation::Charge(words.ask()?),
        "all" => Operation::All(words.asks()),
        "batch" => Operation::Batch(words.asks()),
        "crowd" => {
            Operation::Crowd { first: words.key()?, keys: words.value()?, cost: words.value()? }
        }
        "refund" => Operation::Settle { age: words.value()?, cost: Cost::Exactly(0) },
        "settle" => Operation::Settle { age: words.value()?, cost: words.cost()? },
        "plan" => Operation::Plan(words.quota()),
        "pause" => Operation::Hold { key: words.key()?, lasts: words.pause()? },
        "reset" => Operation::Reset { key: words.key()? },
        "quota" => Operation::SetQuota(words.quota()?),
        "override" => Operation::SetOverride {
            key: words.key()?,
            to: words.treatment()?,
            lasts: words.pause(),
        },
        "remove" => Operation::RemoveOverride { key: words.key()? },
        "outlast" => Operation::Outlast { key: words.key()?, late: words.value()? },
        "retry" => Operation::Retry { late: words.value()? },
        _ => {
            let mut words = Words::new(line);
            let pause = words.pause()?;
            Operation::Pause(words.key().unwrap_or(0), pause)
        }
    })
}

struct Words<'a>(SplitAsciiWhitespace<'a>);

impl<'a> Words<'a> {
    fn new(line: &'a str) -> Self {
        Self(line.split_ascii_whitespace())
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next()
    }

    fn value<T: FromStr>(&mut self) -> Option<T> {
        self.word()?.parse().ok()
    }

    fn key(&mut self) -> Option<usize> {
        self.value::<u32>()?.try_into().ok()
    }

    fn nanos(&mut self) -> Option<Time> {
        self.value::<u64>().map(Time::from)
    }

    /// A key and its cost, as in `7 3`, `7 percent 40`, `7 left 1` or `7 limit -1`.
    fn ask(&mut self) -> Option<Ask> {
        Some((self.key()?, self.cost()?))
    }

    fn cost(&mut self) -> Option<Cost> {
        Some(match self.word()? {
            "percent" => Cost::Percent(self.value()?),
            "left" => Cost::Available(self.value()?),
            "limit" => Cost::Limit(self.value()?),
            number => Cost::Exactly(number.parse().ok()?),
        })
    }

    fn asks(&mut self) -> Vec<Ask> {
        iter::from_fn(|| self.ask()).collect()
    }

    fn pause(&mut self) -> Option<Pause> {
        Some(match self.word()? {
            "wait" => Pause::Nanos(self.nanos()?),
            "idle" => Pause::Percent(self.value::<u16>()?.into()),
            "boundary" => Pause::ToBoundary(self.value()?),
            "permit" => Pause::ToNextPermit(self.value()?),
            "full" => Pause::ToReset(self.value()?),
            "rewind" => Pause::Back(self.nanos()?),
            "back" => Pause::BackPercent(self.value::<u16>()?.into()),
            _ => return None,
        })
    }

    fn treatment(&mut self) -> Option<Override<Quota>> {
        Some(match self.word()? {
            "quota" => Override::Quota(self.quota()?),
            "unlimited" => Override::Unlimited,
            "blocked" => Override::Blocked,
            _ => return None,
        })
    }

    fn quota(&mut self) -> Option<Quota> {
        let kind = match self.word()? {
            "gcra" => Kind::Gcra { burst: self.value()? },
            "smooth" => Kind::SmoothBucket { burst: self.value()? },
            "stepped" => Kind::SteppedBucket { burst: self.value()? },
            "fixed" => Kind::FixedWindow,
            "sliding" => Kind::SlidingWindow { segments: self.value()?, strict: false },
            "strict" => Kind::SlidingWindow { segments: self.value()?, strict: true },
            "log" => Kind::SlidingLog,
            _ => return None,
        };
        let rate: Rate = self.value()?;
        let (count, period) = (rate.count(), rate.period().as_nanos());
        Some(Quota { kind, count, period, offset: self.nanos()? })
    }
}
