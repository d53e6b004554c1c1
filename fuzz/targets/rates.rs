//! The input as the text of a rate, and as the numbers from which to write one.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use libfuzzer_sys::fuzz_target;
use ratecore::{ConfigError, Rate};

const UNITS: [(&str, Duration); 8] = [
    ("weeks", Duration::from_hours(7 * 24)),
    ("d", Duration::from_hours(24)),
    ("h", Duration::from_hours(1)),
    ("m", Duration::from_mins(1)),
    ("s", Duration::from_secs(1)),
    ("ms", Duration::from_millis(1)),
    ("µs", Duration::from_micros(1)),
    ("ns", Duration::from_nanos(1)),
];

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let parsed = text.parse::<Rate>();
    match parsed {
        Ok(rate) => assert_is_faithful(rate, &text),
        Err(error) => assert_is_helpful(error),
    }
    for variant in [text.to_ascii_uppercase(), text.replace('/', " / "), format!("{text}\r\n")] {
        assert_eq!(variant.parse().ok(), parsed.ok(), "{variant:?}");
    }
    if let Ok((count, amounts)) = Arbitrary::arbitrary(&mut Unstructured::new(input)) {
        assert_units_add_up(count, amounts);
    }
});

fn assert_is_faithful(rate: Rate, text: &str) {
    let first_number =
        text.split(|c: char| !c.is_ascii_digit() && c != '_').find(|s| !s.is_empty());
    assert_eq!(first_number.unwrap().replace('_', "").parse(), Ok(rate.count()));
    assert!(!text.contains(['-', '.', ',']), "a sign or a fraction was ignored");
    assert_eq!(Rate::new(rate.count(), rate.period()), Ok(rate));
    assert_eq!(rate.to_string().parse(), Ok(rate));
}

/// The message is one short line, and ends with a rate that works.
fn assert_is_helpful(error: ConfigError) {
    let message = error.to_string();
    assert!(message.len() < 400 && !message.contains(char::is_control), "{message:?}");
    assert!(message.rsplit('"').nth(1).unwrap().parse::<Rate>().is_ok(), "{message}");
}

fn assert_units_add_up(count: u64, amounts: [Option<u32>; UNITS.len()]) {
    let (mut text, mut period) = (format!("{count} per"), Duration::ZERO);
    for ((name, unit), amount) in UNITS.into_iter().zip(amounts) {
        if let Some(amount) = amount {
            text += &format!(" {amount}{name}");
            period += unit * amount;
        }
    }
    assert_eq!(text.parse().ok(), Rate::new(count, period).ok(), "{text}");
}
