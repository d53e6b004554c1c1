//! The input: a line of [`Setup`], then one [`Operation`] a line. Other lines are skipped.
//!
//! As text, seeds and failures can be read, and keep their meaning when an operation is added.

use std::str::{FromStr, SplitAsciiWhitespace};

use ratecore::Rate;

use crate::reference::{Kind, Quota, Time};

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

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Check {
        key: usize,
        cost: u64,
    },
    /// Asks for what the key has, and `extra` more.
    Drain {
        key: usize,
        extra: i8,
    },
    /// Checks consecutive keys, to force sweeps and splits.
    Crowd {
        first: usize,
        keys: u16,
        cost: u64,
    },
    /// Repeats the last call that was told to wait, `late` nanoseconds after it was due.
    Retry {
        late: i8,
    },
    Wait {
        nanos: Time,
    },
    /// Waits for a share of the period.
    Idle {
        percent: u16,
    },
    Rewind {
        nanos: Time,
    },
}

impl Setup {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut words = Words::new(line);
        let keys = match words.word()? {
            "numbers" => Keys::Numbers,
            "clocked" => Keys::Clocked,
            "text" => Keys::Text,
            _ => return None,
        };
        Some(Self { keys, budget: words.value()?, quota: words.quota()? })
    }
}

impl Operation {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let mut words = Words::new(line);
        Some(match words.word()? {
            "check" => Self::Check { key: words.key()?, cost: words.value()? },
            "drain" => Self::Drain { key: words.key()?, extra: words.value()? },
            "crowd" => {
                Self::Crowd { first: words.key()?, keys: words.value()?, cost: words.value()? }
            }
            "retry" => Self::Retry { late: words.value()? },
            "wait" => Self::Wait { nanos: words.nanos()? },
            "idle" => Self::Idle { percent: words.value()? },
            "rewind" => Self::Rewind { nanos: words.nanos()? },
            _ => return None,
        })
    }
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
