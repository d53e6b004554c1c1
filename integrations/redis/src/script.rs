//! The arguments and the reply of the one script, `swap.lua`.

use std::sync::LazyLock;
use std::time::Duration;

use ratecore::Nanos;
use redis::{Cmd, FromRedisValue, ParsingError, Script, Value};

use crate::EPOCH;
use crate::format::Checksum;

pub(crate) const SOURCE: &str = include_str!("swap.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// A compare-and-set, or with nothing to write, only the comparison.
pub(crate) struct Swap<'a> {
    pub(crate) key: &'a str,
    /// `None` for no value.
    pub(crate) expected: Option<Checksum>,
    /// Whether no value is as good as the expected one.
    pub(crate) accepts_absence: bool,
    /// Whether to pass any hold, and to set one on failing.
    pub(crate) insists: bool,
    /// The time that the decisions were made for, unless the server has no say in it.
    pub(crate) at: Option<Nanos>,
    pub(crate) max_lag: Duration,
    pub(crate) value: Option<&'a [u8]>,
    /// `None` to keep the value for good.
    pub(crate) lifetime: Option<Duration>,
}

impl Swap<'_> {
    /// Sending the source also loads it, on a server that has lost it.
    pub(crate) fn command(&self, with_source: bool) -> Cmd {
        let mut command = Cmd::with_capacity(10, 192 + self.value.map_or(0, <[u8]>::len));
        match with_source {
            true => command.arg("EVAL").arg(SOURCE),
            false => command.arg("EVALSHA").arg(SCRIPT.get_hash()),
        };
        let flags = match (self.accepts_absence, self.insists) {
            (false, false) => "",
            (false, true) => "i",
            (true, false) => "a",
            (true, true) => "ai",
        };
        let expected = self.expected.as_ref().map_or(&[][..], |checksum| checksum);
        command.arg(1).arg(self.key).arg(expected).arg(flags);
        match self.at {
            Some(at) => command.arg(EPOCH.as_micros() as u64 + at / 1_000),
            None => command.arg(""),
        };
        command.arg(self.max_lag.as_micros() as u64);
        if let Some(value) = self.value {
            command.arg(value).arg(self.lifetime.map(|lifetime| lifetime.as_millis() as u64));
        }
        command
    }
}

pub(crate) struct Reply {
    pub(crate) unix_micros: u64,
    /// `None` if all was as expected.
    pub(crate) refusal: Option<Refusal>,
}

pub(crate) struct Refusal {
    /// Whether another writer is being given its turn.
    pub(crate) is_held: bool,
    pub(crate) value: Option<Vec<u8>>,
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: Value) -> Result<Self, ParsingError> {
        if let Value::Int(_) = reply {
            return Ok(Self { unix_micros: u64::from_redis_value(reply)?, refusal: None });
        }
        let (unix_micros, is_held, value) = FromRedisValue::from_redis_value(reply)?;
        Ok(Self { unix_micros, refusal: Some(Refusal { is_held, value }) })
    }
}
