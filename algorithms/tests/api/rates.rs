//! Rates as people type them.

use std::time::Duration;

use ratecore_algorithms::Rate;

fn refusal(text: &str) -> String {
    text.parse::<Rate>().expect_err(text).to_string()
}

#[test]
fn spellings_of_thirty_a_minute() {
    for text in [
        "30/min",
        "30/m",
        "30/minute",
        "30 / Min",
        "30 per minute",
        "30r/m",
        " 30/MIN ",
        "30 requests PER minute",
        "\u{feff}30/min\r\n",
        "30\u{a0}/\tmin",
    ] {
        assert_eq!(text.parse(), Ok(Rate::per_minute(30)), "{text:?}");
    }
}

#[test]
fn periods_read_as_written_and_print_back() {
    for (text, count, period, printed) in [
        ("100/15min", 100, Duration::from_secs(900), "100/15min"),
        ("100 per 15 minutes", 100, Duration::from_secs(900), "100/15min"),
        ("10/60s", 10, Duration::from_secs(60), "10/min"),
        ("3/250ms", 3, Duration::from_millis(250), "3/250ms"),
        ("1/1h30m", 1, Duration::from_secs(5_400), "1/90min"),
        ("1_000/hour", 1_000, Duration::from_secs(3_600), "1000/h"),
        ("5/day", 5, Duration::from_secs(86_400), "5/day"),
        ("1/week", 1, Duration::from_secs(604_800), "1/week"),
        ("1/ms", 1, Duration::from_millis(1), "1/ms"),
        ("0/7µs", 0, Duration::from_micros(7), "0/7us"),
        ("2/1s 1ns", 2, Duration::new(1, 1), "2/1000000001ns"),
    ] {
        let rate: Rate = text.parse().expect(text);
        assert_eq!((rate.count(), rate.period()), (count, period), "{text}");
        assert_eq!(rate.to_string(), printed);
        assert_eq!(printed.parse(), Ok(rate));
    }
}

#[test]
fn a_refusal_names_the_text_the_cause_and_a_form_that_works() {
    for (text, cause) in [
        ("5/month", "vary in length"),
        ("1/year", "vary in length"),
        ("1,000/min", "comma"),
        ("1.5/min", "not whole"),
        ("1/0.5s", "not whole"),
        ("30", "period is missing"),
        ("30/", "period is missing"),
        ("30 min", "\"/\" or \"per\""),
        ("-1/min", "negative"),
        ("1/-5s", "negative"),
        ("5/0s", "period is zero"),
        ("1/hamster", "unit is unknown"),
        ("1/m s", "unit is unknown"),
        ("10/60", "no unit"),
        ("1/30m1h", "long to short"),
        ("1/1m1m", "long to short"),
        ("", "count"),
        ("18446744073709551616/s", "over 64 bits"),
        ("1/999999weeks", "584 years"),
    ] {
        let message = refusal(text);
        assert!(message.contains(&format!("{text:?}")) && message.contains(cause), "{message}");
        let example = message.rsplit('"').nth(1).expect("a quoted example");
        assert!(example.parse::<Rate>().is_ok(), "{message}");
    }
}

#[test]
fn a_refusal_escapes_and_shortens_its_text() {
    assert!(refusal("1/\n\u{1b}").contains(r#""1/\n\u{1b}":"#));
    let message = refusal(&format!("1{}", "é".repeat(1_000)));
    assert!(message.contains(&format!("\"1{}\"...", "é".repeat(19))), "{message}");
}

#[test]
fn a_period_must_fit() {
    assert_eq!(Rate::new(7, Duration::from_secs(1)), Ok(Rate::per_second(7)));
    assert_eq!(Rate::new(7, Duration::from_secs(3_600)), Ok(Rate::per_hour(7)));
    assert_eq!(Rate::new(7, Duration::from_secs(86_400)), Ok(Rate::per_day(7)));
    assert!(Rate::new(1, Duration::ZERO).unwrap_err().to_string().contains("0ns"));
    assert!(Rate::new(1, Duration::MAX).is_err());
}
