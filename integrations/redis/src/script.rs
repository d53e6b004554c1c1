//! One call of the one script, `script.lua`: its arguments and its reply.
//!
//! | Argument | Content |
//! |---|---|
//! | 1 | The time that the operands are for, and how far the server's may be past it, in Unix microseconds |
//! | 2 | The groups: how often to apply each, its number of steps, and each step's key and operand |
//! | 3 and on | The [operands](crate::operand) |
//!
//! The reply is the server's time. Unless that rules the call out, there follow for each group how
//! often it was applied and the value that each step found, and then any keys of another type.

use std::sync::LazyLock;
use std::time::Duration;

use ratecore::Nanos;
use redis::{Cmd, FromRedisValue, ParsingError, Script, Value};

use crate::EPOCH;

const SOURCE: &str = include_str!("script.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// The most by which a call's time may trail the server's, whatever the timeout. Values outlive
/// their use by as much, so that no writer finds one gone at a time when it still counted.
pub(crate) const MAX_LAG: Duration = Duration::from_secs(1);

/// A key's and an operand's place among a call's, counted from one.
pub(crate) type ScriptStep = [u8; 2];

pub(crate) struct ScriptCall {
    times: [u8; 16],
    keys: Vec<String>,
    groups: Vec<u8>,
    operands: Vec<Vec<u8>>,
}

impl ScriptCall {
    /// The server has no say in the time unless `at` is given.
    pub(crate) fn new(at: Option<Nanos>, timeout: Duration) -> Self {
        let at = at.map_or(0, |at| EPOCH.as_micros() as u64 + at / 1_000);
        let mut times = [0; 16];
        times[..8].copy_from_slice(&(at as f64).to_be_bytes());
        times[8..].copy_from_slice(&(timeout.min(MAX_LAG).as_micros() as f64).to_be_bytes());
        Self { times, keys: Vec::new(), groups: Vec::new(), operands: Vec::new() }
    }

    pub(crate) fn first_key(&self) -> &str {
        self.keys.first().map_or("", String::as_str)
    }

    /// A call takes at most 255 keys.
    pub(crate) fn add_key(&mut self, name: String) -> u8 {
        self.keys.push(name);
        self.keys.len() as u8
    }

    /// A call takes at most 255 operands.
    pub(crate) fn add_operand(&mut self, operand: Vec<u8>) -> u8 {
        self.operands.push(operand);
        self.operands.len() as u8
    }

    /// Only a group of one step may be applied more than once.
    pub(crate) fn add_group(&mut self, times: u8, steps: &[ScriptStep]) {
        self.groups.extend([times, steps.len() as u8]);
        self.groups.extend(steps.as_flattened());
    }

    /// Sending the source also loads it, on a server that has lost it.
    pub(crate) fn command(&self, with_source: bool) -> Cmd {
        let arguments = 5 + self.keys.len() + self.operands.len();
        let mut command = Cmd::with_capacity(arguments, 128 * arguments);
        match with_source {
            true => command.arg("EVAL").arg(SOURCE),
            false => command.arg("EVALSHA").arg(SCRIPT.get_hash()),
        };
        command.arg(self.keys.len()).arg(&self.keys).arg(&self.times[..]).arg(&self.groups[..]);
        self.operands.iter().for_each(|operand| _ = command.arg(&operand[..]));
        command
    }
}

pub(crate) struct Reply {
    pub(crate) unix_micros: u64,
    /// What is left of it.
    rest: std::vec::IntoIter<Value>,
}

impl Reply {
    /// Whether the script found the call's time too far from its own, and so did nothing.
    pub(crate) fn is_untimely(&self) -> bool {
        self.rest.as_slice().is_empty()
    }

    /// The next group's count, or the next foreign key.
    pub(crate) fn number(&mut self) -> Option<usize> {
        let Value::Int(number) = self.rest.next()? else { return None };
        number.try_into().ok()
    }

    /// What the next step found. It is empty for no value.
    pub(crate) fn value(&mut self) -> Option<Vec<u8>> {
        let Value::BulkString(value) = self.rest.next()? else { return None };
        Some(value)
    }
}

impl FromRedisValue for Reply {
    fn from_redis_value(reply: Value) -> Result<Self, ParsingError> {
        let Value::Array(values) = reply else {
            return Err("the script's reply is no array".into());
        };
        let mut rest = values.into_iter();
        Ok(Self { unix_micros: u64::from_redis_value(rest.next().unwrap_or(Value::Nil))?, rest })
    }
}
