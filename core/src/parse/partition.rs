//! The textual key `tenant:caller`.

use core::fmt::{self, Write};

use percent_encoding::{percent_decode_str, percent_encode_byte};

/// A tenant and a caller, with a text form that keeps distinct pairs apart.
///
/// In the text, `:`, `%` and every byte that is not a visible ASCII character are written as `%`
/// and two hex digits, so it is safe in a header or a log line. As a key it equals
/// the tuple of its two strings.
///
/// ```
/// use ratecore::parse::PartitionKey;
///
/// let key = PartitionKey::new("a:b", "c");
/// assert_eq!(key.to_string(), "a%3Ab:c");
/// assert_eq!(PartitionKey::parse("a%3Ab:c")?, key);
/// assert_ne!(PartitionKey::parse("a:b%3Ac")?, key);
/// # Ok::<(), ratecore::parse::PartitionKeyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionKey<'a> {
    tenant: Part<'a>,
    caller: Part<'a>,
}

impl<'a> PartitionKey<'a> {
    /// The key of these two strings, exactly as they are.
    pub fn new(tenant: &'a str, caller: &'a str) -> Self {
        let [tenant, caller] = [tenant, caller].map(|text| Part { text, is_escaped: false });
        Self { tenant, caller }
    }

    /// Reads the text form. A byte order mark and unescaped spaces round either part are dropped.
    ///
    /// # Errors
    ///
    /// If there is not exactly one `:`, or a `%` does not start an escape.
    pub fn parse(text: &'a str) -> Result<Self, PartitionKeyError> {
        let text = text.trim_start_matches('\u{feff}');
        let (tenant, caller) = text.split_once(':').ok_or(PartitionKeyError::NoColon)?;
        if caller.contains(':') {
            return Err(PartitionKeyError::SecondColon);
        }
        Ok(Self { tenant: Part::parse(tenant)?, caller: Part::parse(caller)? })
    }

    /// The part before the colon.
    pub fn tenant(&self) -> Part<'a> {
        self.tenant
    }

    /// The part after the colon.
    pub fn caller(&self) -> Part<'a> {
        self.caller
    }
}

impl fmt::Display for PartitionKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.tenant, self.caller)
    }
}

/// Half of a [`PartitionKey`]. It borrows its text, and prints in escaped form.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    text: &'a str,
    is_escaped: bool,
}

impl<'a> Part<'a> {
    fn parse(text: &'a str) -> Result<Self, PartitionKeyError> {
        let is_escape = |after: &str| {
            after
                .as_bytes()
                .first_chunk::<2>()
                .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
        };
        if !text.split('%').skip(1).all(is_escape) {
            return Err(PartitionKeyError::BadEscape);
        }
        Ok(Self { text: text.trim(), is_escaped: text.contains('%') })
    }

    /// The part's bytes, with escapes undone.
    pub fn bytes(self) -> impl Iterator<Item = u8> + Clone + 'a {
        let (plain, escaped) = if self.is_escaped { ("", self.text) } else { (self.text, "") };
        plain.bytes().chain(percent_decode_str(escaped))
    }
}

impl PartialEq for Part<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes().eq(other.bytes())
    }
}

impl Eq for Part<'_> {}

impl PartialEq<&str> for Part<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.bytes().eq(other.bytes())
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().try_for_each(|byte| match byte {
            b'!'..=b'~' if !matches!(byte, b':' | b'%') => f.write_char(byte.into()),
            _ => f.write_str(percent_encode_byte(byte)),
        })
    }
}

impl fmt::Debug for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Part({self})")
    }
}

#[cfg(feature = "alloc")]
impl crate::Key for PartitionKey<'_> {
    type Owned = (alloc::string::String, alloc::string::String);

    fn encode(&self, out: &mut impl crate::Encoder) {
        for part in [self.tenant, self.caller] {
            if part.is_escaped {
                crate::key::encode_len(part.bytes().count(), out);
                part.bytes().for_each(|byte| out.write(&[byte]));
            } else {
                part.text.encode(out);
            }
        }
    }
}

/// Why a text is not a [`PartitionKey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionKeyError {
    /// There is no `:`.
    NoColon,
    /// There is a second `:`, so it is unclear where the tenant ends.
    SecondColon,
    /// A `%` is not followed by two hex digits.
    BadEscape,
}

impl fmt::Display for PartitionKeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoColon => "a partition key needs a colon, as in tenant:caller",
            Self::SecondColon => "a partition key has one colon; write any other as %3A",
            Self::BadEscape => {
                "a % in a partition key starts two hex digits; write % itself as %25"
            }
        })
    }
}

impl core::error::Error for PartitionKeyError {}
