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
pub(crate) enum Reading {
    /// As a router reads it: `/` alone divides, and `..` is a segment like any other.
    Literal,
    /// As a proxy or a file server may: `%2F` and `\` divide too, and `..` goes up.
    Resolved,
}

impl Reading {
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

fn is_unreserved(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~')
}

/// Whether `path` is its own normal form, under either reading.
#[inline]
pub(super) fn is_normal(path: &str) -> bool {
    let mut previous = 0;
    let is_plain = path.bytes().all(|byte| {
        let starts_segment = std::mem::replace(&mut previous, byte) == b'/';
        if matches!(byte, b'/' | b'.') { !starts_segment } else { is_unreserved(byte) }
    });
    is_plain && path.starts_with('/') && (previous != b'/' || path.len() == 1)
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

pub(super) fn normal(segments: &Segments<'_>) -> Normal {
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
        matches!(dots(segment), Some(1 | 2)) || Reading::Resolved.split(segment).0 != segment
    })
}
