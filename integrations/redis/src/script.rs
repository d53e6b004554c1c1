//! The arguments and the reply of the one script, `swap.lua`.

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use ratecore::Nanos;
use redis::{Cmd, FromRedisValue, ParsingError, Script, ToRedisArgs, Value};

use crate::EPOCH;
use crate::format::Checksum;

pub(crate) const SOURCE: &str = include_str!("swap.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// The most by which a write's time may trail the server's, whatever the timeout. Values outlive
/// their use by as much, so that no writer finds one gone at a time when it still counted.
pub(crate) const MAX_LAG: Duration = Duration::from_secs(1);

/// A compare-and-set, or with nothing to write, only the comparison.
pub(crate) struct Swap {
    pub(crate) key: Rc<str>,
    /// `None` for no value.
    pub(crate) expected: Option<Checksum>,
    /// Whether no value is as good as the expected one.
    pub(crate) accepts_absence: bool,
    /// Whether to pass any hold, and to set one on failing.
    pub(crate) insists: bool,
    /// The time that the decisions were made for, unless the server has no say in it.
    pub(crate) at: Option<Nanos>,
    pub(crate) value: Option<Vec<u8>>,
    /// `None` to keep the value for good.
    pub(crate) lifetime: Option<Duration>,
}

/// Sending the source also loads it, on a server that has lost it.
pub(crate) fn command(swaps: &[Swap], timeout: Duration, with_source: bool) -> Cmd {
    let mut command = Cmd::with_capacity(4 + 6 * swaps.len(), 256 * swaps.len());
    match with_source {
        true => command.arg("EVAL").arg(SOURCE),
        false => command.arg("EVALSHA").arg(SCRIPT.get_hash()),
    };
    command.arg(swaps.len());
    for swap in swaps {
        command.arg(&*swap.key);
    }
    command.arg(timeout.min(MAX_LAG).as_micros() as u64);
    for swap in swaps {
        let flags = match (swap.accepts_absence, swap.insists) {
            (false, false) => "",
            (false, true) => "i",
            (true, false) => "a",
            (true, true) => "ai",
        };
        push(&mut command, swap.expected.as_ref().map(Checksum::as_slice));
        command.arg(flags);
        push(&mut command, swap.at.map(|at| EPOCH.as_micros() as u64 + at / 1_000));
        push(&mut command, swap.value.as_deref());
        push(&mut command, swap.lifetime.map(|lifetime| lifetime.as_millis() as u64));
    }
    command
}

/// An argument that is missing keeps its place, as an empty one.
fn push(command: &mut Cmd, argument: Option<impl ToRedisArgs>) {
    match argument {
        Some(argument) => command.arg(argument),
        None => command.arg(""),
    };
}

/// The server's time in Unix microseconds, and for each swap, `None` if all was as expected.
pub(crate) type Reply = (u64, Vec<Option<Refusal>>);

pub(crate) struct Refusal {
    /// Whether another writer is being given its turn.
    pub(crate) is_held: bool,
    pub(crate) value: Option<Vec<u8>>,
}

impl FromRedisValue for Refusal {
    fn from_redis_value(refusal: Value) -> Result<Self, ParsingError> {
        let (is_held, value) = FromRedisValue::from_redis_value(refusal)?;
        Ok(Self { is_held, value })
    }
}
