//! What the optional features and the less usual keys give a user.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use ratecore::{
    AnyAlgorithm, CalendarWindow, Decision, FixedWindow, Gcra, InFlight, Key, Limiter, ManualClock,
    Override, Rate, SlidingLog, SlidingWindow, Stats, TokenBucket, impl_key,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

fn rate(text: &str) -> Rate {
    Rate::parse_calendar(text).unwrap()
}

fn limiter<K>() -> Limiter<K, Gcra, ManualClock> {
    Limiter::with_clock(Gcra::new(rate("1/h"), 1).unwrap(), ManualClock::new())
}

#[track_caller]
fn assert_distinct<Q: Key>(keys: &[Q]) {
    let limiter = limiter();
    assert!(keys.iter().all(|key| limiter.check(key).is_allowed()));
    assert!(keys.iter().all(|key| !limiter.check(key).is_allowed()));
}

#[test]
fn standard_and_optional_types_are_keys() {
    assert_distinct(
        &["192.0.2.1:1", "192.0.2.1:2", "[::1]:1"].map(|it| it.parse::<SocketAddr>().unwrap()),
    );
    assert_distinct(&['a', 'é']);
    assert_distinct(&[()]);
    assert_distinct(&[NonZeroU32::MIN, NonZeroU32::MAX]);
    assert_distinct(&[Rc::<str>::from("a"), Rc::from("b")]);
    assert_distinct(&[uuid::Uuid::nil(), uuid::Uuid::max()]);
    let limiter = limiter();
    assert!(limiter.check(&bytes::Bytes::from_static(b"a")).is_allowed());
    assert!(!limiter.check(b"a").is_allowed());
}

#[test]
fn own_types_are_keys_in_one_line() {
    struct Pair<'a>(&'a str, &'a str);
    enum Caller {
        User(u64),
        Client { id: u64 },
        Anonymous,
    }
    impl_key!(struct Pair<'a>(left, right));
    impl_key!(enum Caller { User(id), Client { id }, Anonymous });

    assert_distinct(&[Pair("ab", "c"), Pair("a", "bc")]);
    assert_distinct(&[
        Caller::User(1),
        Caller::User(2),
        Caller::Client { id: 1 },
        Caller::Anonymous,
    ]);
}

fn copied<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[track_caller]
fn assert_shows<Q>(quota: Q, expected: &str)
where
    Q: Serialize + DeserializeOwned + PartialEq + Debug + Into<AnyAlgorithm>,
{
    assert_eq!(format!("{quota:?}"), expected);
    assert_eq!(copied(&quota), quota);
    let any = quota.into();
    assert_eq!(copied(&any), any);
}

#[test]
fn every_quota_shows_its_settings_and_survives_serde() -> Result<(), ratecore::ConfigError> {
    let offset = Duration::from_secs(7);
    assert_shows(Gcra::new(rate("30/s"), 5)?, "Gcra { rate: 30/s, burst: 5 }");
    assert_shows(Gcra::new(rate("0/s"), 5)?, "Gcra { rate: 0/s, burst: 0 }");
    let bucket = TokenBucket::new(rate("10/min"), 30)?.with_offset(offset);
    assert_shows(bucket, "TokenBucket { rate: 10/min, burst: 30 }");
    assert_shows(TokenBucket::smooth(rate("7/h"), 2)?, "TokenBucket { rate: 7/h, burst: 2 }");
    assert_shows(
        FixedWindow::new(rate("1/day"))?.with_offset(offset),
        "FixedWindow { rate: 1/day }",
    );
    assert_shows(SlidingLog::new(rate("120/min"))?, "SlidingLog { rate: 120/min }");
    let window = SlidingWindow::new(rate("5/min"), 4)?;
    assert_shows(window, "SlidingWindow { rate: 5/min, segments: 4, strict: false }");
    let window = SlidingWindow::strict(rate("900/h"), 60)?.with_offset(offset);
    assert_shows(window, "SlidingWindow { rate: 900/h, segments: 60, strict: true }");
    assert_shows(InFlight::new(4)?, "InFlight { limit: 4 }");
    let month = CalendarWindow::new(rate("9/month"), "Asia/Tokyo".parse()?)?.turning_on(31)?;
    assert_eq!((copied(&month), AnyAlgorithm::from(month).rate()), (month, Some(rate("9/month"))));
    Ok(())
}

#[test]
fn a_quota_is_validated_as_it_is_read() {
    let read = |value| serde_json::from_value::<AnyAlgorithm>(value).map_err(|it| it.to_string());
    let gcra = read(json!({ "gcra": { "rate": "30 per minute", "burst": 5 } })).unwrap();
    assert_eq!((gcra.rate(), gcra.burst()), (Some(rate("30/min")), Some(5)));
    assert!(
        read(json!({ "gcra": { "rate": "1/s", "burst": 0 } })).unwrap_err().contains("burst of 0")
    );
    assert!(
        read(json!({ "sliding-log": { "rate": "1/month" } }))
            .unwrap_err()
            .contains("varies in length")
    );
}

#[test]
fn decisions_and_statistics_survive_serde() {
    let limiter = limiter();
    for decision in [limiter.check("a"), limiter.check("a"), limiter.check_n("a", 2)] {
        assert_eq!(format!("{:?}", copied::<Decision>(&decision)), format!("{decision:?}"));
    }
    assert_eq!(copied::<Stats>(&limiter.stats()), limiter.stats());
}

#[test]
fn inspecting_shows_the_plan_and_the_override_and_changes_neither() {
    let (limiter, plan) = (limiter(), Gcra::new(rate("50/h"), 50).unwrap());
    assert_eq!(limiter.inspect("a").standing.remaining(), 1);
    assert!(limiter.under(&plan).check_n("a", 7).is_allowed());
    assert_eq!(limiter.inspect("a").standing.remaining(), 43);
    assert_eq!(limiter.inspect("a").treatment, None);

    let hour = Some(Duration::from_secs(3_600));
    limiter.set_override("a", Override::Quota(plan), hour).unwrap();
    let found = limiter.inspect("a");
    assert_eq!((found.treatment, found.ends_after), (Some(Override::Quota(plan.into())), hour));
}
