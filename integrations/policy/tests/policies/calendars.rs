//! Limits that follow a calendar.

use crate::support::{App, api, assert_mentions, call};

const HOUR: u64 = 3_600;
const DAY: u64 = 24 * HOUR;

fn wait_of(app: &App, user: &str) -> Option<u64> {
    let call = call("/").with("user", user);
    app.drain(&call);
    app.check(&call).rejection()?.retry_after_seconds()
}

#[test]
fn a_month_turns_in_its_zone_and_on_each_callers_day() {
    // It is midnight on 2 January in Berlin.
    let app = App::new(&api("rate = '5/month'\ncalendar = ' europe/berlin'\nkey = 'user'
        [[override]]\nlimit = 'api'\nkey = { user = 'billed' }\nrate = '7/month'\nanniversary = 15
        [[override]]\nlimit = 'api'\nkey = { user = 'daily' }\nrate = '7/day'
        [[override]]\nlimit = 'api'\nkey = { user = 'throttled' }\nrate = '1/min'"));
    let waits = ["usual", "billed", "daily", "throttled"].map(|user| wait_of(&app, user));
    assert_eq!(waits, [30 * DAY, 13 * DAY, DAY, 60].map(Some));
    assert_mentions(app.table(), &["5/month fixed-window, calendar of Europe/Berlin", "day 15"]);
    app.wait(30 * DAY);
    assert_eq!(app.drain(&call("/").with("user", "usual")), 5);
}

#[test]
fn a_calendar_that_a_reload_brings_turns_at_midnight() {
    let app = App::new(&api("rate = '5/day'\nkey = 'user'"));
    app.wait(5 * HOUR);
    app.reload(&api("rate = '5/day'\ncalendar = 'UTC'\nkey = 'user'")).unwrap();
    assert_eq!(wait_of(&app, "a"), Some(20 * HOUR));
}

#[test]
fn mistakes_show_the_right_form() {
    for (settings, advice) in [
        ("rate = '1000/month'", r#"calendar = "Europe/Berlin" or "UTC""#),
        ("rate = '1000/year'\nalgorithm = 'fixed-window'", r#"calendar = "Europe/Berlin""#),
        ("rate = '5/day'\nanniversary = 3", "need a calendar"),
        ("rate = '5/day'\ncalendar = 'Berlin'", "IANA name"),
        ("rate = '5/min'\ncalendar = 'UTC'", "per hour, day, week, month or year"),
        ("rate = '5/day'\ncalendar = 'UTC'\nalgorithm = 'sliding-log'", "no other `algorithm`"),
        ("rate = '5/month'\ncalendar = 'UTC'\nanniversary = 32", "from 1 to 31"),
    ] {
        let config = api(&format!("key = 'ip'\n{settings}")).parse();
        assert_mentions(config.and_then(|it| App::start(&it)).err().unwrap(), &["line", advice]);
    }
}
