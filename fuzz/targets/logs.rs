//! Any text is a log: each line gives a request or a cause, and a request that was cut short gives
//! the same time and client as the whole line, or nothing.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;

/// The command is a binary, so its parsers are compiled in here.
#[allow(dead_code, unused_imports)]
#[path = "../../integrations/cli/src"]
mod cli {
    pub(crate) mod line;
}

use cli::line::{FieldNames, Format, Parser, is_date};

static NAMES: LazyLock<FieldNames> = LazyLock::new(|| {
    let attributes = ["user", "header:x-forwarded-for", "app:country"].map(String::from);
    FieldNames::new(attributes.into(), &[])
});

fuzz_target!(|text: &str| {
    let names = &*NAMES;
    let Some(format) = Format::detect(text.lines(), names) else { return };
    let mut parser = Parser::new(&format, names);
    for (number, line) in (1..).zip(text.lines()) {
        let Ok(Some((time, entry))) = parser.parse(line, number) else { continue };
        // Only `t_ns` counts from a start of its own, and JSON can have it on any line.
        assert!(is_date(time) || format.is_trace() || matches!(format, Format::Json));
        assert!(matches!(entry.target.as_bytes(), [] | [b'*' | b'/', ..]), "{}", entry.target);
        assert!(entry.attributes.len() <= names.attributes.len());

        // A parser that has seen no other line must agree.
        let read = |line| {
            let mut fresh = Parser::new(&format, names);
            fresh.parse(line, number).ok()?.map(|(time, entry)| (time, entry.ip))
        };
        assert_eq!(read(line), Some((time, entry.ip)));
        if let (Format::Common, Some(cut)) = (&format, line.get(..line.len() * 3 / 4)) {
            assert!(read(cut).is_none_or(|found| found == (time, entry.ip)));
        }
    }
});
