//! Finds out what is at the other end of a connection.
//!
//! It asks through `EVAL` with a key, since a proxy may pass on nothing else: not `TIME`, `SCRIPT`,
//! `INFO` or `ROLE`.

use std::time::Duration;

use futures_util::future::{join, try_join_all};
use redis::{Cmd, ErrorKind, RedisError, RedisResult};

use crate::EPOCH;
use crate::error::{is_key_forbidden, is_refusal, is_replica, is_too_old};
use crate::format::NAME_VERSION;
use crate::link::Link;
use crate::script::{Reply, ScriptCall};

/// Even a server that has only a tenth of the keys is missed but once in 800 times.
const SAMPLES: usize = 64;

const CLOCK: &str = "return redis.call('TIME')";
/// The key is absent, so this stores nothing. Before Redis 5, a script cannot write after `TIME`.
const WRITE: &str = "redis.call('TIME') redis.call('SET', KEYS[1], '', 'XX')";
const LEAVE_MARK: &str = "redis.call('SET', KEYS[1], '', 'PX', 10000)";
const FIND_MARK: &str = "return redis.call('MGET', KEYS[2])[1] and 1 or 0";
/// Without the right to delete it, the mark is left to expire.
const REMOVE_MARK: &str = "redis.pcall('DEL', KEYS[1])";

/// Checks that the server can run the store's script, loads that, and returns the server's time.
///
/// The key depends on `attempt`. So at start-up one node of a cluster is sure to have it, and behind
/// a proxy a dead server does not have it every time.
pub(crate) async fn greet(link: &Link, prefix: &str, attempt: u64) -> RedisResult<u64> {
    let key = key(prefix, attempt.into());
    let mut empty = ScriptCall::new(None, Duration::ZERO);
    empty.add_key(key.clone());
    let (read, write) = (empty.command(true), eval(WRITE, &[&key]));
    let (read, written) = join(link.query::<Reply>(&read), link.query::<()>(&write)).await;
    let reply = match read {
        Err(cause) if is_for_elsewhere(&cause) => {
            link.takes_any_key.set(false);
            return clock(link, prefix).await;
        }
        read => read?,
    };
    match written {
        Err(cause) if is_replica(&cause) || is_too_old(&cause) || is_refusal(&cause) => Err(cause),
        // A server that is full, say, needs no new connection once it has room.
        _ => plausible(reply.unix_micros),
    }
}

/// The server's time, in Unix microseconds.
pub(crate) async fn clock(link: &Link, prefix: &str) -> RedisResult<u64> {
    let time = match link.takes_any_key.get() {
        true => link.query(&eval(CLOCK, &[&new_key(prefix)])).await,
        false => link.query(&redis::cmd("TIME")).await,
    };
    if time.as_ref().is_err_and(is_for_elsewhere) {
        link.takes_any_key.set(false);
    }
    let (seconds, micros): (u32, u32) = time?;
    plausible(u64::from(seconds) * 1_000_000 + u64::from(micros))
}

/// Whether scripts under different first keys all run on one server: each must find a mark that
/// another left. A proxy may route by the first key, and let the script touch any others.
pub(crate) async fn has_one_server(link: &Link, prefix: &str) -> RedisResult<bool> {
    let mark = new_key(prefix);
    // The second key makes a cluster refuse at once.
    link.query::<()>(&eval(LEAVE_MARK, &[&mark, &new_key(prefix)])).await?;
    let find = async |_| link.query::<bool>(&eval(FIND_MARK, &[&new_key(prefix), &mark])).await;
    let found = try_join_all((0..SAMPLES).map(find)).await;
    link.query::<()>(&eval(REMOVE_MARK, &[&mark])).await?;
    Ok(found?.into_iter().all(|is_found| is_found))
}

/// Whether the server turned a script away for its keys. With other keys it might run.
pub(crate) fn is_for_elsewhere(cause: &RedisError) -> bool {
    cause.is_cluster_error() || cause.code() == Some("CROSSSLOT") || is_key_forbidden(cause)
}

fn plausible(unix_micros: u64) -> RedisResult<u64> {
    if u128::from(unix_micros) < EPOCH.as_micros() {
        return Err((ErrorKind::Io, "the server's clock is set to before 2026").into());
    }
    Ok(unix_micros)
}

fn new_key(prefix: &str) -> String {
    key(prefix, fastrand::u128(..))
}

fn key(prefix: &str, number: u128) -> String {
    format!("{prefix}:{NAME_VERSION}:probe:{number:x}")
}

fn eval(script: &str, keys: &[&str]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(keys.len()).arg(keys);
    command
}
