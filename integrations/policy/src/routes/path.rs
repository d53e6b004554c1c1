//! The ways in which a server may read a path.
//!
//! All of it runs in fixed space, however long the path is.

use arrayvec::{ArrayString, ArrayVec};
use percent_encoding::{percent_decode_str, percent_encode_byte};

/// The most segments in a pattern.
pub(super) const MAX_SEGMENTS: usize = 16;
/// The longest literal segment in a pattern, once normalised.
pub(super) const MAX_LITERAL: usize = 96;

/// One more than a pattern can have, so that a deeper path matches only a catch-all.
pub(super) type Segments<'a> = ArrayVec<&'a str, { MAX_SEGMENTS + 1 }>;
pub(super) type Normal = ArrayString<{ (MAX_SEGMENTS + 1) * (MAX_LITERAL + 1) }>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathReading {
    /// As a router reads it: `/` alone divides, and `..` is a segment like any other.
    Literal,
    /// As a proxy or a file server may: `%2F` and `\` divide too, and `..` goes up.
    Resolved,
}

impl PathReading {
    /// The leading segments, still percent-encoded. Empty ones are dropped.
    pub(super) fn segments(self, path: &str) -> Segments<'_> {
        let (mut segments, mut beyond) = (Segments::new(), 0_usize);
        let mut rest = path;
        while !rest.is_empty() {
            let (segment, after) = self.split(rest);
            rest = after;
            match (self, dots(segment)) {
                (_, Some(0)) | (Self::Resolved, Some(1)) => {}
                (Self::Resolved, Some(2)) if beyond > 0 => beyond -= 1,
                (Self::Resolved, Some(2)) => drop(segments.pop()),
                _ => beyond += usize::from(segments.try_push(segment).is_err()),
            }
        }
        segments
    }

    fn split(self, path: &str) -> (&str, &str) {
        let divider = |at: usize| match (self, &path.as_bytes()[at..]) {
            (_, [b'/', ..]) | (Self::Resolved, [b'\\', ..]) => Some((at, 1)),
            (Self::Resolved, [b'%', b'2', b'f' | b'F', ..] | [b'%', b'5', b'c' | b'C', ..]) => {
                Some((at, 3))
            }
            _ => None,
        };
        (0..path.len())
            .find_map(divider)
            .map_or((path, ""), |(at, len)| (&path[..at], &path[at + len..]))
    }
}

/// How many dots a segment has, if it has nothing else.
fn dots(segment: &str) -> Option<usize> {
    percent_decode_str(segment).try_fold(0, |dots, byte| (byte == b'.').then_some(dots + 1))
}

const fn is_unreserved(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~')
}

/// How much work it takes to match a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// It is its own normal form, under either reading.
    Normal,
    /// It would be in lower case, as with an id in mixed case.
    Capitalised,
    Other,
}

impl Form {
    /// One pass with no branch on the bytes.
    #[inline]
    pub(super) fn of(path: &str) -> Self {
        const SLASH: u8 = 1;
        /// Shifted from `SLASH`: what must not follow one.
        const NO_START: u8 = SLASH << 1;
        const CAPITAL: u8 = 4;
        const RESERVED: u8 = 8;
        const CLASSES: [u8; 256] = {
            let (mut classes, mut byte) = ([RESERVED; 256], 0_u8);
            while byte.is_ascii() {
                classes[byte as usize] = match byte {
                    b'/' => SLASH | NO_START,
                    b'.' => NO_START,
                    b'A'..=b'Z' => CAPITAL,
                    _ if is_unreserved(byte) => 0,
                    _ => RESERVED,
                };
                byte += 1;
            }
            classes
        };

        let (mut found, mut previous) = (0, 0);
        for class in path.bytes().map(|byte| CLASSES[usize::from(byte)]) {
            found |= class & (CAPITAL | RESERVED | (previous & SLASH) << 1);
            previous = class;
        }
        match found {
            _ if !path.starts_with('/') || (path.ends_with('/') && path.len() > 1) => Self::Other,
            0 => Self::Normal,
            CAPITAL if path.len() <= MAX_LITERAL => Self::Capitalised,
            _ => Self::Other,
        }
    }
}

/// Calls `read` with the normal form of `path`, whose form is `form`.
#[inline]
pub(super) fn with_normal<T>(
    path: &str,
    form: Form,
    reading: PathReading,
    read: impl FnOnce(&str) -> T,
) -> T {
    match form {
        Form::Normal => read(path),
        Form::Capitalised => {
            let mut lower = ArrayString::<MAX_LITERAL>::from(path).unwrap_or_default();
            lower.make_ascii_lowercase();
            read(&lower)
        }
        Form::Other => read(&normal(&reading.segments(path))),
    }
}

/// Lower case, with every byte but the unreserved ones escaped. `None` if no literal is so long.
pub(super) fn normal_segment(segment: &str) -> Option<ArrayString<MAX_LITERAL>> {
    let mut normal = ArrayString::new();
    for byte in percent_decode_str(segment).map(|byte| byte.to_ascii_lowercase()) {
        if is_unreserved(byte) {
            normal.try_push(byte.into()).ok()?;
        } else {
            normal.try_push_str(percent_encode_byte(byte)).ok()?;
        }
    }
    Some(normal)
}

fn normal(segments: &Segments<'_>) -> Normal {
    let mut path = Normal::new();
    for segment in segments {
        path.push('/');
        // No normal literal is a bare percent sign, so only a parameter matches one.
        path.push_str(normal_segment(segment).as_deref().unwrap_or("%"));
    }
    if path.is_empty() {
        path.push('/');
    }
    path
}

/// Whether the two readings may differ.
pub(super) fn is_ambiguous(path: &str) -> bool {
    path.split('/').any(|segment| {
        matches!(dots(segment), Some(1 | 2)) || PathReading::Resolved.split(segment).0 != segment
    })
}
