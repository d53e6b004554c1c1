//! Why a store could not be opened, or a change could not be made.

use std::fmt;

use redis::{ConnectionAddr, ErrorKind, RedisError};

/// A store that cannot be opened, or a change that Redis did not confirm. No message has a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A URL or another setting is wrong, or the server's certificate does not match them.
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

    /// Tells what someone must put right from what may pass by itself.
    ///
    /// The `redis` crate gives the failures of a handshake no kinds of their own, only words.
    pub(crate) fn from_server(address: &ConnectionAddr, cause: &RedisError) -> Self {
        let message = format!("{address}: {cause}");
        // A server in this state turns away even a good password or database.
        let is_overloaded =
            message.contains("max number of clients") || message.contains("is busy");
        let is_refusal = cause.kind() == ErrorKind::AuthenticationFailed
            || matches!(cause.code(), Some("NOAUTH" | "NOPERM" | "WRONGPASS"))
            || message.contains("refused to switch database");
        if message.contains("invalid peer certificate") {
            Self::Setting(message)
        } else if is_refusal && !is_overloaded {
            Self::Refused(message)
        } else {
            Self::Unavailable(message)
        }
    }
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
