//! The files of format 1, which every later release must open, and files that are not sound.

use ratecore::{
    AnyAlgorithm, CalendarWindow, Limiter, ManualClock, Override, Rate, RestoreError,
    UnkeyedLimiter,
};

use crate::common::{DAY, HOUR, MINUTE, YEAR, every_algorithm, gcra, log, seeded, window};
use crate::saved;

type Keyed<'a> = Limiter<String, AnyAlgorithm, &'a ManualClock>;

/// Never edit these. Each has the length of a key that is stored in three words: whole, or as one of
/// the two digests.
fn golden() -> [(&'static [u8], AnyAlgorithm, usize); 3] {
    let monthly = CalendarWindow::new(Rate::per_month(100), "Asia/Kolkata".parse().unwrap());
    [
        (include_bytes!("format_1/gcra.bin"), gcra("100/week", 100).into(), 23),
        (include_bytes!("format_1/window.bin"), window("100/day", 60).into(), 120),
        (
            include_bytes!("format_1/calendar.bin"),
            monthly.unwrap().turning_on(31).unwrap().into(),
            300,
        ),
    ]
}

/// One key of each width, so that their order does not depend on the platform's hash.
fn keys(three_words: usize) -> [String; 7] {
    let key = |length| ('a'..='z').cycle().take(length).collect();
    [three_words, 7, 15, 39, 55, 79, 119].map(key)
}

fn used<'a>(quota: AnyAlgorithm, clock: &'a ManualClock, keys: &[String; 7]) -> Keyed<'a> {
    clock.set(57 * YEAR);
    let limiter = Limiter::with_options(quota, clock, seeded());
    let [_, blocked, unlimited, paused, throttled, planned, overdrawn] = keys;
    for _ in 0..3 {
        clock.advance(HOUR);
        keys.iter().for_each(|key| assert!(limiter.check_n(key, 10).is_allowed()));
    }
    limiter.set_override(blocked, Override::Blocked, Some(DAY)).unwrap();
    limiter.set_override(unlimited, Override::Unlimited, None).unwrap();
    limiter.pause(paused, HOUR).unwrap();
    limiter.set_override(throttled, Override::Quota(log("5/min").into()), Some(HOUR)).unwrap();
    clock.advance(2 * MINUTE);
    assert!(limiter.check_n(throttled, 3).is_allowed());
    assert!(limiter.under(&AnyAlgorithm::from(window("40/day", 2))).check(planned).is_allowed());
    let _ = limiter.charge(overdrawn, 90);
    limiter
}

#[test]
fn format_1_opens_whole_and_is_what_is_written() {
    for (bytes, quota, three_words) in golden() {
        let (clock, keys) = (ManualClock::new(), keys(three_words));
        let original = used(quota, &clock, &keys);
        assert_eq!(saved(&original), bytes);

        let mut restored = Keyed::with_clock(quota, &clock);
        assert_eq!(restored.restore(bytes).unwrap().keys, 7);
        for _ in 0..3 {
            keys.iter().for_each(|key| assert_eq!(restored.check(key), original.check(key)));
            clock.advance(HOUR);
        }
    }
}

#[test]
fn a_file_that_is_cut_short_or_has_any_bit_wrong_is_an_error_and_changes_nothing() {
    let ([(bytes, quota, _), ..], clock) = (golden(), ManualClock::new());
    let mut limiter = Keyed::with_clock(quota, &clock);
    assert!(limiter.check_n("mine", 40).is_allowed());
    for length in 0..bytes.len() {
        assert!(matches!(limiter.restore(&bytes[..length]), Err(RestoreError::Truncated)));
    }
    for bit in 0..8 * bytes.len() {
        let mut wrong = bytes.to_vec();
        wrong[bit / 8] ^= 1 << (bit % 8);
        assert!(limiter.restore(&wrong[..]).is_err(), "bit {bit}");
    }
    assert_eq!((limiter.stats().keys, limiter.check("mine").remaining()), (1, 59));
}

#[test]
fn a_fault_in_the_last_of_many_frames_changes_nothing() {
    let (quota, clock) = (every_algorithm("10/day")[0], ManualClock::new());
    let mut limiter = Limiter::with_clock(quota, &clock);
    assert!((0..20_000_u64).all(|key| limiter.check(&key).is_allowed()));
    let mut bytes = saved(&limiter);
    assert!(limiter.check(&0_u64).is_allowed());
    *bytes.last_mut().unwrap() ^= 1;
    assert!(matches!(limiter.restore(&bytes[..]), Err(RestoreError::Damaged)));
    assert_eq!(limiter.check(&0_u64).remaining(), 7);
}

#[test]
fn each_error_names_its_cause() {
    let ([(bytes, quota, _), ..], clock) = (golden(), ManualClock::new());
    let error =
        |bytes: &[u8]| Keyed::with_clock(quota, &clock).restore(bytes).unwrap_err().to_string();
    assert_eq!(error(b"[policy.api]\nrate = 5"), "this is not usage that ratecore saved");
    assert_eq!(
        error(&[b"ratecore\x02", &bytes[9..]].concat()),
        "the saved usage is in format 2, and this release reads up to 1"
    );
    let unkeyed = UnkeyedLimiter::new(quota).restore(bytes);
    assert!(matches!(unkeyed, Err(RestoreError::OtherKind)));
}
