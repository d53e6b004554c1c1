//! Why saved usage could not be read.

use core::fmt;
use std::io;

use super::frames::VERSION;

/// Why saved usage could not be restored. The limiter is as it was before.
#[derive(Debug)]
#[non_exhaustive]
pub enum RestoreError {
    /// Reading failed.
    Io(io::Error),
    /// It is not usage that a limiter saved.
    NotSavedUsage,
    /// A later release saved it, in the format with this version.
    Newer(u32),
    /// It ends too soon.
    Truncated,
    /// A checksum is wrong, or a part makes no sense.
    Damaged,
    /// A keyed limiter saved it and an unkeyed one is reading it, or the other way round.
    OtherKind,
    /// It has a quota that this build cannot make, such as one in a time zone that it lacks.
    UnknownQuota,
}

impl From<io::Error> for RestoreError {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(cause) }
    }
}

impl fmt::Display for RestoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(cause) => write!(f, "the saved usage cannot be read: {cause}"),
            Self::NotSavedUsage => f.write_str("this is not usage that ratecore saved"),
            Self::Newer(version) => write!(
                f,
                "the saved usage is in format {version}, and this release reads up to {VERSION}"
            ),
            Self::Truncated => f.write_str("the saved usage is cut short"),
            Self::Damaged => f.write_str("the saved usage is damaged"),
            Self::OtherKind => {
                f.write_str("keyed and unkeyed limiters cannot restore each other's usage")
            }
            Self::UnknownQuota => f.write_str(
                "the saved usage has a quota that this build cannot make; \
                 a named time zone needs the `zones` feature",
            ),
        }
    }
}

impl core::error::Error for RestoreError {}
