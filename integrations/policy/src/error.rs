//! What is wrong with a configuration, and where.

use std::fmt;

use crate::secrets::scrubbed;

/// A configuration or a change that cannot be applied. The message names the file and line, or the
/// setting or variable, and the cause.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        // Causes quote the file, which must not be able to break a log line or drive a terminal.
        let mut message = String::new();
        for letter in format!("{place}: {}", scrubbed(&cause.to_string())).chars() {
            if letter.is_control() {
                message.extend(letter.escape_debug());
            } else {
                message.push(letter);
            }
        }
        Self(message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Shows the message, since `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Says that `name` is none of `known`.
pub(crate) fn unknown(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item: AsRef<str>>,
) -> String {
    let known: Vec<_> = known.into_iter().map(|known| known.as_ref().to_owned()).collect();
    if known.is_empty() {
        format!("there is no {what} {name:?}, nor any other")
    } else {
        format!("there is no {what} {name:?}; choose from {}", known.join(", "))
    }
}
