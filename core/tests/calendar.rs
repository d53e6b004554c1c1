//! Windows that follow the calendar.

mod common;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use common::{DAY, HOUR, MINUTE, NANOSECOND, SECOND, count_allowed, gcra, rate, seeded};
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use ratecore::{
    AnyAlgorithm, CalendarWindow, CallerTime, Clock, FixedWindow, Gcra, Limiter, ManualClock,
    Nanos, Override, Rate, SlidingLog, UnkeyedLimiter, Zone, check_all,
};

/// Daylight saving in each hemisphere, by half an hour, and for Ramadan; offsets of 30 and 45
/// minutes; midnights that are skipped or repeated; and a whole day that was skipped.
const ZONES: [&str; 13] = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
    "Africa/Casablanca",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Pacific/Chatham",
    "America/St_Johns",
    "America/Santiago",
    "America/Havana",
    "Asia/Beirut",
    "Pacific/Apia",
];

fn window(text: &str, zone: &str) -> CalendarWindow {
    CalendarWindow::new(Rate::parse_calendar(text).unwrap(), zone.parse().unwrap()).unwrap()
}

fn unix(text: &str) -> Duration {
    since_1970(text.parse().unwrap())
}

fn since_1970(time: Timestamp) -> Duration {
    time.as_duration().try_into().unwrap()
}

/// Insists that a window of one permit turns at each of `turns`, and at no time in between.
fn assert_turns(window: CalendarWindow, turns: impl IntoIterator<Item = Timestamp>) {
    let limiter = UnkeyedLimiter::with_clock(window, CallerTime);
    let turns = Vec::from_iter(turns.into_iter().map(since_1970));
    assert!(turns.len() >= 49);
    for (&start, &end) in turns.iter().zip(&turns[1..]).filter(|(start, end)| start != end) {
        let first = limiter.check_at(start);
        assert!(first.is_allowed() && first.reset_after() == end - start, "{window:?} {start:?}");
        let late = UnkeyedLimiter::with_clock(window, CallerTime).check_at(end - NANOSECOND);
        assert_eq!(late.reset_after(), NANOSECOND, "{window:?} {end:?}");
        assert_eq!(limiter.check_at(end - NANOSECOND).retry_after(), Some(NANOSECOND));
    }
}

/// The first instant of each date from 2011 to 2060 that `starts` a window.
fn midnights(zone: &str, starts: impl Fn(jiff::civil::Date) -> bool) -> Vec<Timestamp> {
    let dates = jiff::civil::date(2011, 1, 1).series(1.day()).take_while(|it| it.year() <= 2060);
    dates.filter(|&date| starts(date)).map(|it| it.in_tz(zone).unwrap().timestamp()).collect()
}

#[test]
fn days_weeks_months_and_years_turn_when_the_zone_says() {
    for zone in ZONES {
        assert_turns(window("1/day", zone), midnights(zone, |_| true));
        assert_turns(window("1/week", zone), midnights(zone, |it| it.weekday() == Weekday::Monday));
        assert_turns(window("1/month", zone), midnights(zone, |it| it.day() == 1));
        assert_turns(window("1/year", zone), midnights(zone, |it| it.day_of_year() == 1));
    }
}

#[test]
fn an_anniversary_falls_on_the_last_day_of_a_shorter_month() {
    for (zone, day) in ZONES.into_iter().flat_map(|zone| [2, 28, 29, 30, 31].map(|it| (zone, it))) {
        let turns = midnights(zone, |date| date.day() == date.days_in_month().min(day));
        assert_turns(window("1/month", zone).turning_on(day as u8).unwrap(), turns);
    }
}

#[test]
fn hours_turn_when_the_clocks_show_or_leave_a_full_hour() {
    for name in ZONES.into_iter().filter(|&it| it != "UTC") {
        let zone = TimeZone::get(name).unwrap();
        let start: Timestamp = "2012-01-01T00:00Z".parse().unwrap();
        let changes = zone.following(start).map(|it| it.timestamp()).take(100);
        for middle in changes.chain([start]) {
            let hour = middle.round(jiff::Unit::Hour).unwrap();
            let quarters = (hour - 30.hours()).series(15.minutes()).take(240);
            let is_full = |time| zone.to_datetime(time).minute() == 0;
            let was_due = |time: Timestamp| zone.to_datetime(time - 1.minute()).minute() == 59;
            assert_turns(window("1/hour", name), quarters.filter(|&it| is_full(it) || was_due(it)));
        }
    }
}

/// A steady clock, and a wall clock that can be set apart from it.
#[derive(Default)]
struct Machine {
    steady: ManualClock,
    wall_ahead: AtomicI64,
}

impl Machine {
    fn at(date: &str) -> Self {
        let machine = Self::default();
        machine.set_wall(date);
        machine
    }

    fn set_wall(&self, date: &str) {
        self.wall_ahead.store(unix(date).as_nanos() as i64 - self.now() as i64, Relaxed);
    }
}

impl Clock for Machine {
    fn now(&self) -> Nanos {
        self.steady.now()
    }

    fn unix_time(&self) -> Duration {
        Duration::from_nanos(self.now().saturating_add_signed(self.wall_ahead.load(Relaxed)))
    }
}

#[test]
fn a_quota_an_override_and_a_plan_all_turn_at_midnight_whenever_they_were_set() {
    let machine = Machine::at("2027-03-10T18:00+01");
    let daily = |text| AnyAlgorithm::from(window(text, "Europe/Berlin"));
    let limiter = Limiter::with_options(daily("10/day"), &machine, seeded());
    let later = Limiter::with_options(gcra("1/s", 1).into(), &machine, seeded());
    let unkeyed = UnkeyedLimiter::with_clock(gcra("1/s", 1).into(), &machine);
    machine.steady.advance(5 * HOUR);
    limiter.set_override("b", Override::Quota(daily("20/day")), None).unwrap();
    later.set_quota(daily("40/day")).unwrap();
    unkeyed.set_quota(daily("50/day"));
    let plan = daily("30/day");

    let spend_all = || {
        [
            limiter.check_n("a", 10),
            limiter.check_n("b", 20),
            limiter.under(&plan).check_n("c", 30),
            check_all((later.request("d", 40), unkeyed.request(50))).decision,
        ]
    };
    assert!(spend_all().iter().all(|it| it.is_allowed() && it.reset_after() == HOUR));
    assert!(spend_all().iter().all(|it| it.retry_after() == Some(HOUR)));
    machine.steady.advance(HOUR);
    assert!(spend_all().iter().all(|it| it.is_allowed() && it.reset_after() == DAY));
}

#[test]
fn it_follows_a_wall_clock_that_is_set_forward() {
    let machine = Machine::at("1970-01-02T00:00Z");
    let limiter = Limiter::with_options(window("5/day", "UTC"), &machine, seeded());
    let unkeyed = UnkeyedLimiter::with_clock(window("5/day", "UTC"), &machine);
    assert!(limiter.check_n("a", 5).is_allowed() && unkeyed.check_n(5).is_allowed());
    machine.steady.advance(SECOND);
    machine.set_wall("2027-01-04T21:00Z");
    for decision in [limiter.check("a"), unkeyed.check()] {
        assert_eq!((decision.remaining(), decision.reset_after()), (4, 3 * HOUR));
    }
}

#[test]
fn setting_the_wall_clock_back_refills_nobody() {
    for forgets in [false, true] {
        let machine = Machine::at("2027-01-04T23:00Z");
        let limiter = Limiter::with_options(window("5/day", "UTC"), &machine, seeded());
        let spend = |key| count_allowed((0..20).map(|_| limiter.check(key)));
        assert_eq!([spend("both days"), spend("first day")], [5, 5]);
        machine.steady.advance(90 * MINUTE);
        assert_eq!(spend("both days"), 5);
        if forgets {
            limiter.shrink();
        }
        machine.steady.advance(SECOND);
        machine.set_wall("2027-01-04T23:30Z");
        assert_eq!(limiter.check("both days").retry_after(), Some(DAY + 30 * MINUTE));
        let before_midnight = spend("first day");
        machine.steady.advance(HOUR);
        assert_eq!([spend("both days"), before_midnight + spend("first day")], [0, 5]);
    }
}

#[test]
fn receipts_charges_and_changes_work_as_in_a_fixed_window() {
    let machine = Machine::at("2027-01-30T12:00Z");
    let monthly = |text| window(text, "UTC");
    let limiter = Limiter::with_options(monthly("100/month"), &machine, seeded());
    let receipt = |cost| limiter.request("a", cost).check_refundable().1.unwrap();
    let left = || limiter.check_n("a", 0).remaining();

    assert_eq!((limiter.settle(receipt(30), 10), left()), (20, 90));
    let (first, second) = (receipt(40), receipt(40));
    assert_eq!(limiter.charge("a", 25).remaining(), 0);
    assert_eq!((limiter.settle(first, 0), left()), (40, 25));
    machine.steady.advance(2 * DAY);
    let _ = receipt(70);
    assert_eq!((limiter.refund(second), left()), (false, 30));

    for detour in [monthly("10/month"), monthly("100/month").turning_on(3).unwrap()] {
        limiter.set_quota(detour).unwrap();
        machine.steady.advance(3 * DAY);
        limiter.set_quota(monthly("100/month")).unwrap();
        assert_eq!(left(), 30);
    }
}

#[test]
fn a_month_survives_a_restart_and_then_turns() {
    let machine = Machine::at("2027-03-27T12:00+01");
    let quota = window("1000/month", "Europe/Berlin");
    let (before, mut saved) = (Limiter::with_clock(quota, &machine), Vec::new());
    assert!(before.check_n("a", 1_000).is_allowed());
    before.save(&mut saved).unwrap();

    let rebooted = Machine::at("2027-03-31T23:00+02");
    let mut after = Limiter::with_clock(quota, &rebooted);
    after.restore(&saved[..]).unwrap();
    assert_eq!(after.check("a").retry_after(), Some(HOUR));
}

#[test]
fn callers_that_pass_the_time_say_when_it_started() {
    let quota = window("1/day", "Asia/Kolkata").with_offset(unix("2027-01-04T18:00+05:30"));
    let limiter = Limiter::with_clock(quota, CallerTime);
    assert_eq!(limiter.check_at("a", HOUR).reset_after(), 5 * HOUR);
}

#[test]
fn the_system_clock_turns_the_day_at_midnight() {
    let wait = Limiter::new(window("1/day", "UTC")).check("a").reset_after();
    let turns_at = (std::time::UNIX_EPOCH.elapsed().unwrap() + wait).as_secs();
    assert!((turns_at + 1) % DAY.as_secs() < 10, "{turns_at}");
}

#[test]
fn what_cannot_follow_a_calendar_says_why() {
    let monthly = Rate::per_month(5);
    let errors = [
        ("5/month".parse::<Rate>().err(), "follow a calendar"),
        (Rate::parse_calendar("5/3months").err(), "5/30days"),
        (Gcra::new(monthly, 1).err(), "use a CalendarWindow"),
        (FixedWindow::new(monthly).err(), "use a CalendarWindow"),
        (SlidingLog::new(Rate::per_year(5)).err(), "5/year varies"),
        (CalendarWindow::new(rate("5/15min"), Zone::UTC).err(), "per hour, day, week"),
        (CalendarWindow::new(Rate::per_day(u64::MAX), Zone::UTC).err(), "larger units"),
        (window("5/day", "UTC").turning_on(1).err(), "only a month"),
        (window("5/month", "UTC").turning_on(32).err(), "day 32"),
        (window("5/month", "UTC").turning_on(0).err(), "day 0"),
        ("Europe/Berlni".parse::<Zone>().err(), r#"unknown time zone "Europe/Berlni""#),
        ("Etc/Unknown".parse::<Zone>().err(), "unknown time zone"),
    ];
    for (error, expected) in errors {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}
