//! Why a store could not be opened, or a change could not be made.

use std::fmt;

/// A store that cannot be opened, or a change that Redis did not confirm. No message has a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A URL or another setting is wrong.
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
