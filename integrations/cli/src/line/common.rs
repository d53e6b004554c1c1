//! The common and combined formats of Apache and nginx.
//!
//! ```text
//! [site] client ident user [time] "request" status bytes ["referer" "user agent" ["forwarded for"]]
//! ```

use std::borrow::Cow;

use memchr::{memchr, memchr2};
use ratecore::parse;

use super::fields::{Field, FieldNames, Fields};
use super::time::TimeReader;
use super::{Fault, split};

/// Whether `line` has a client and a time in this format.
pub(super) fn is_one(line: &str, names: &FieldNames) -> bool {
    let mut fields = Fields::default();
    let _ = read(line, names, &mut fields);
    fields.take(Field::Ip).is_some() && TimeReader::default().of(&mut fields).is_ok()
}

#[inline]
pub(super) fn read<'a>(
    line: &'a str,
    names: &FieldNames,
    fields: &mut Fields<'a>,
) -> Result<(), Fault> {
    let [user, headers @ ..] = names.combined;
    let (who, rest) = split(line, b'[').ok_or("it has no time in brackets")?;
    let (time, rest) = split(rest, b']').ok_or("it is cut short in its time")?;
    let (client, others) = client_of(who).ok_or("it does not start with a client")?;
    fields.set(Field::Ip, client);
    fields.set(Field::Time, time);
    if let Some((slot, (_ident, name))) = user.zip(split(others, b' ')) {
        fields.set(slot, name.trim_ascii().trim_matches('"'));
    }

    let (_, rest) = split(rest, b'"').ok_or("it is cut short before its request")?;
    let (request, rest) = match quoted(rest) {
        Some((request, _)) if split(request, b' ').is_none() => {
            return Err("its request is not HTTP".into());
        }
        Some(whole) => whole,
        // The target is whole if the version has begun.
        None if rest.matches(' ').count() >= 2 => (rest, ""),
        None => return Err("it is cut short in its request".into()),
    };
    fields.set(Field::Request, unescaped(request));
    let rest = rest.trim_ascii_start();
    fields.set(Field::Status, split(rest, b' ').map_or(rest, |(status, _)| status));

    let mut rest = rest;
    let wanted = headers.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    for slot in &headers[..wanted] {
        let Some((value, after)) = split(rest, b'"').and_then(|(_, it)| quoted(it)) else { break };
        slot.iter().for_each(|&slot| fields.set(slot, value));
        rest = after;
    }
    Ok(())
}

/// The client, and what follows it.
#[inline]
fn client_of(who: &str) -> Option<(&str, &str)> {
    let (first, mut rest) = split(who, b' ')?;
    // Each further entry of `X-Forwarded-For` follows a comma.
    let mut last = first;
    while last.ends_with(',') {
        (last, rest) = split(rest, b' ')?;
    }
    // Apache's `vhost_combined` puts the site first. The ident is nearly always a dash.
    if !rest.starts_with('-')
        && let Some((second, rest)) = split(rest, b' ').filter(|it| parse::address(it.0).is_ok())
    {
        return Some((second, rest));
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".:-_%@".contains(&byte);
    let first = first.strip_suffix(',').unwrap_or(first);
    first.bytes().all(is_plain).then_some((first, rest))
}

/// The text up to the closing quote, and what follows that.
#[inline]
fn quoted(text: &str) -> Option<(&str, &str)> {
    let mut from = 0;
    loop {
        let position = from + memchr2(b'"', b'\\', text.as_bytes().get(from..)?)?;
        if text.as_bytes()[position] == b'"' {
            return Some((&text[..position], &text[position + 1..]));
        }
        from = position + 2;
    }
}

/// Turns a server's escapes, such as `\x22`, into percent-encoding, which policies read.
#[inline]
fn unescaped(request: &str) -> Cow<'_, str> {
    match memchr(b'\\', request.as_bytes()) {
        None => request.into(),
        Some(_) => request.replace(r"\\", "%5C").replace(r#"\""#, "%22").replace(r"\x", "%").into(),
    }
}
