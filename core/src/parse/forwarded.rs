//! The syntax of RFC 7239's `Forwarded` header, read from the right.
//!
//! Proxies append, so the right is what they wrote. Read from the left, one stray quote from a
//! client would swallow it.

/// Splits `text` at each `separator` that is outside quotes, last piece first.
pub(super) fn rsplit(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    core::iter::from_fn(move || {
        let text = rest?;
        let mut is_quoted = false;
        let at = (0..text.len()).rfind(|&at| {
            // Going left inside quotes, the opening one follows `=` and an escaped one follows `\`.
            if text[at] == b'"' && !(is_quoted && text[..at].ends_with(b"\\")) {
                is_quoted = !is_quoted;
            }
            text[at] == separator && !is_quoted
        });
        rest = at.map(|at| &text[..at]);
        Some(&text[at.map_or(0, |at| at + 1)..])
    })
}

/// The value of an element's `for` parameter, if it has exactly one.
pub(super) fn client(element: &[u8]) -> Option<&[u8]> {
    let mut values = rsplit(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        name.trim_ascii().eq_ignore_ascii_case(b"for").then(|| &value[1..])
    });
    values.next().filter(|_| values.next().is_none())
}
