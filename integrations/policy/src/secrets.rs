//! Keeping passwords and tokens out of what is printed, whichever field they were written in.

use std::fmt;

const HIDDEN: &str = "***";

/// The example that messages show, which has nothing to hide.
const EXAMPLE_HOST: &str = "host";

/// `text` without whatever looks like a credential.
pub(crate) fn scrubbed(text: &str) -> String {
    let (mut clean, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("://") {
        clean.extend([&without_tokens(before), "://"]);
        // A password may have spaces, so a quoted URL is hidden up to its closing quote.
        let quote = before.chars().rev().take_while(|it| !it.is_whitespace()).find(is_quote);
        let mut is_escaped = false;
        let ends = |letter: char| {
            let was_escaped = std::mem::replace(&mut is_escaped, letter == '\\');
            quote.map_or(letter.is_whitespace(), |quote| letter == quote && !was_escaped)
        };
        let (address, after) = after.split_at(after.find(ends).unwrap_or(after.len()));
        let is_example = address.trim_end_matches(":6379") == EXAMPLE_HOST;
        clean.push_str(if is_example { address } else { HIDDEN });
        rest = after;
    }
    clean + &without_tokens(rest)
}

/// One value as it may be printed.
pub(crate) fn shown(value: &str) -> &str {
    let quoted = format!("{value:?}");
    if scrubbed(&quoted) == quoted { value } else { HIDDEN }
}

fn is_quote(letter: &char) -> bool {
    "\"'`".contains(*letter)
}

fn without_tokens(text: &str) -> String {
    let (mut clean, mut follows_scheme) = (String::new(), false);
    for piece in text.split_inclusive(|letter: char| letter.is_whitespace() || is_quote(&letter)) {
        let word =
            piece.trim_end_matches(|letter: char| letter.is_whitespace() || is_quote(&letter));
        let is_secret = follows_scheme && !word.is_empty()
            || word.split_once('@').is_some_and(|(user, _)| user.contains(':'))
            || word.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_random);
        clean.extend([if is_secret { HIDDEN } else { word }, &piece[word.len()..]]);
        let last = word.rsplit([':', '=']).next().unwrap_or(word);
        let is_scheme = ["bearer", "basic"].iter().any(|it| last.eq_ignore_ascii_case(it));
        follows_scheme = (is_scheme || follows_scheme && word.is_empty()) && piece.ends_with(' ');
    }
    clean
}

/// Whether a run of letters and digits is unlike any word or name that people make up.
fn is_random(run: &str) -> bool {
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    let letters = run.len() - digits;
    run.len() >= 13 && digits >= 2 && letters >= 2 || run.len() >= 24 && letters != 0
}

/// Prints `value` as its derived `Debug` would, but scrubbed.
pub(crate) fn debug(value: impl fmt::Debug, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(&scrubbed(&if f.alternate() {
        format!("{value:#?}")
    } else {
        format!("{value:?}")
    }))
}
