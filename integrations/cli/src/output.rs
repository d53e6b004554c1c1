//! Writing results, so that a stranger's text cannot drive the terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use ratecore::Decision;
use serde::Serialize;

pub(crate) fn print(text: impl Display) -> Result<()> {
    write!(io::stdout(), "{text}").context("cannot write the result")
}

/// Control characters, and those that turn the direction of text.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |letter: char| match is_unsafe(letter) {
        true => letter.escape_default().to_string(),
        false => letter.into(),
    };
    text.chars().map(escape).collect()
}

/// JSON must escape only the first 32 control characters. This escapes all of them.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let escape = |letter: char| match is_unsafe(letter) && letter != '\n' {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.into(),
    };
    print(serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>() + "\n")
}

/// Rounded up to seconds, as in `1h 30m`.
pub(crate) fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs() + u64::from(duration.subsec_nanos() != 0);
    let (days, rest) = (seconds / 86_400, jiff::SignedDuration::from_secs(seconds as i64 % 86_400));
    match days {
        0 => format!("{rest:#}"),
        _ if rest.is_zero() => format!("{days}d"),
        _ => format!("{days}d {rest:#}"),
    }
}

/// Columns with a line of headings. A heading that starts with `>` sets its column to the right.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut lines = vec![headings.map(|heading| heading.trim_start_matches('>').to_owned())];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| escaped(&cell).into_owned())));
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let mut text = String::new();
    for line in &lines {
        for ((cell, heading), width) in line.iter().zip(headings).zip(widths) {
            let _ = match heading.starts_with('>') {
                true => write!(text, "{cell:>width$}  "),
                false => write!(text, "{cell:width$}  "),
            };
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// Decisions on standard output, as CSV that is itself a trace.
pub(crate) struct DecisionWriter {
    csv: csv::Writer<io::StdoutLock<'static>>,
    is_terminal: bool,
}

impl DecisionWriter {
    pub(crate) fn new() -> Result<Self> {
        let mut csv = csv::Writer::from_writer(io::stdout().lock());
        csv.write_record(["t_ns", "key", "cost", "allowed", "remaining", "retry_after_ns"])?;
        Ok(Self { csv, is_terminal: io::stdout().is_terminal() })
    }

    /// `decision` is `None` for a request that nothing limits.
    pub(crate) fn write(
        &mut self,
        (at, key, cost): (Duration, &str, u64),
        decision: Option<Decision>,
    ) -> Result<()> {
        let key = if self.is_terminal { escaped(key) } else { key.into() };
        let allowed = u8::from(decision.is_none_or(|it| it.is_allowed()));
        let remaining = decision.map(|it| it.remaining());
        let wait = decision.and_then(|it| it.retry_after()).map(|wait| wait.as_nanos());
        let written = self.csv.serialize((at.as_nanos(), key, cost, allowed, remaining, wait));
        written.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause.into(),
            other => anyhow::anyhow!("cannot write a decision: {other:?}"),
        })
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.csv.flush().context("cannot write the result")
    }
}
