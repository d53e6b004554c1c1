//! Why a store could not be opened, or a change could not be made.

use std::fmt;

use redis::{ErrorKind, RedisError};

/// A store that cannot be opened, or a change that Redis did not confirm. No message has a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A URL or another setting is wrong, or names a server that the store cannot use.
    Setting(String),
    /// The server refused the credentials, or something that the store needs.
    Refused(String),
    /// Redis did not answer in time, or answered with an error. The change may still take effect.
    Unavailable(String),
}

impl Error {
    pub(crate) fn timed_out() -> Self {
        Self::Unavailable("no answer within the timeout".into())
    }

    /// Once a store is open, a server that it cannot use is an outage: a failover may cause it.
    pub(crate) fn into_outage(self) -> Self {
        if let Self::Setting(cause) = self { Self::Unavailable(cause) } else { self }
    }

    /// Tells what someone must put right from what may pass by itself.
    pub(crate) fn from_server(
        target: &impl fmt::Display,
        has_sentinels: bool,
        cause: &RedisError,
    ) -> Self {
        let message = format!("{target}: {cause}");
        // During a failover, sentinels may name a replica for a moment.
        if is_replica(cause) && !has_sentinels {
            Self::Setting(format!(
                "{target} is a replica, and the store needs the primary: {cause}"
            ))
        } else if is_too_old(cause) {
            Self::Setting(format!("{target} is too old: the store needs Redis 5 or later"))
        } else if is_unknown_command(cause, "sentinel") {
            Self::Setting(format!("{target} is not a sentinel"))
        } else if is_unknown_command(cause, "eval") {
            let hint = "if it is a sentinel, use redis+sentinel://host:port/name";
            Self::Setting(format!("{target} runs no scripts; {hint}"))
        } else if message.contains("invalid peer certificate")
            || cause.kind() == ErrorKind::MasterNameNotFoundBySentinel
        {
            Self::Setting(message)
        } else if is_forbidden_in_script(cause) {
            Self::Refused(format!("{message}; the script needs +time +mget +set"))
        } else if is_refusal(cause) {
            Self::Refused(message)
        } else {
            Self::Unavailable(message)
        }
    }
}

/// The `redis` crate gives the failures of a handshake no kinds of their own, only words.
pub(crate) fn is_refusal(cause: &RedisError) -> bool {
    // A server in this state turns away even a good password or database.
    let is_overloaded = says(cause, &["max number of clients", "is busy"]);
    let is_refusal = cause.kind() == ErrorKind::AuthenticationFailed
        || matches!(cause.code(), Some("NOAUTH" | "NOPERM" | "WRONGPASS"))
        || says(cause, &["refused to switch database"])
        || is_forbidden_in_script(cause);
    is_refusal && !is_overloaded
}

/// The wording changed in Redis 7.2.
fn is_forbidden_in_script(cause: &RedisError) -> bool {
    says(cause, &["user executing the script", "acl failure in script"])
}

/// Whether the user may run the command, but not on that key.
pub(crate) fn is_key_forbidden(cause: &RedisError) -> bool {
    cause.code() == Some("NOPERM") && says(cause, &["permissions to access"])
}

/// Before Redis 7, an error within a script comes wrapped in one whose code is `ERR`.
pub(crate) fn is_replica(cause: &RedisError) -> bool {
    matches!(cause.code(), Some("READONLY" | "MASTERDOWN"))
        || says(cause, &["-readonly ", "-masterdown "])
}

pub(crate) fn is_too_old(cause: &RedisError) -> bool {
    says(cause, &["not allowed after non deterministic commands"])
}

fn is_unknown_command(cause: &RedisError, name: &str) -> bool {
    says(cause, &[&format!("unknown command '{name}'"), &format!("unknown command `{name}`")])
}

fn says(cause: &RedisError, phrases: &[&str]) -> bool {
    let message = cause.to_string().to_ascii_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(cause) => f.write_str(cause),
            Self::Refused(cause) => write!(f, "Redis refused the connection: {cause}"),
            Self::Unavailable(cause) => write!(f, "Redis is unavailable: {cause}"),
        }
    }
}

/// Shows the message, since `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
