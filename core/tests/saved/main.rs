//! Saving usage and restoring it. That a restart changes no decision is a property in `model`.

#[path = "../common/mod.rs"]
mod common;
mod format;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use ratecore::{
    Algorithm, AnyAlgorithm, CallerTime, FixedWindow, Gcra, Limiter, ManualClock, Override,
};

use crate::common::{DAY, HOUR, MINUTE, START, every_algorithm, gcra, log, rate, seeded};

fn saved<K, A: Algorithm>(limiter: &Limiter<K, A, &ManualClock>) -> Vec<u8> {
    let mut bytes = Vec::new();
    limiter.save(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_changed_quota_carries_usage_as_a_live_change_does() {
    for (old, new) in every_algorithm("100/day").into_iter().flat_map(|old| {
        every_algorithm("120/day")
            .into_iter()
            .chain(every_algorithm("10/h"))
            .map(move |new| (old, new))
    }) {
        let clock = ManualClock::new();
        let live = Limiter::with_clock(old, &clock);
        assert!(live.check_n("a", 70).is_allowed());
        let bytes = saved(&live);
        clock.advance(HOUR);

        let mut restarted = Limiter::with_clock(new, &clock);
        restarted.restore(&bytes[..]).unwrap();
        for quota in [new, old] {
            [&live, &restarted].iter().for_each(|it| it.set_quota(quota).unwrap());
            assert_eq!(restarted.check("a"), live.check("a"), "{old:?} to {new:?}");
        }
    }
}

#[test]
fn frequent_restarts_do_not_put_off_the_end_of_a_window() {
    let (clock, daily) = (ManualClock::new(), FixedWindow::new(rate("5/day")).unwrap());
    let (mut limiter, mut passed) = (Limiter::with_clock(daily, &clock), 0);
    for _ in 0..72 {
        passed += (0..9).filter(|_| limiter.check("a").is_allowed()).count();
        let bytes = saved(&limiter);
        clock.advance(HOUR);
        limiter = Limiter::with_clock(daily, &clock);
        limiter.restore(&bytes[..]).unwrap();
    }
    assert_eq!(passed, 15);
}

#[test]
fn an_offset_from_the_wall_clock_still_turns_the_day_at_midnight() {
    let clock = ManualClock::new();
    let start = |text| {
        let since_1970 = ratecore::Clock::unix_time(&clock);
        Limiter::with_clock(FixedWindow::new(rate(text)).unwrap().with_offset(since_1970), &clock)
    };
    for (text, wait) in [("5/day", 2 * HOUR), ("5/week", 4 * DAY + 2 * HOUR)] {
        clock.set(100 * DAY + 18 * HOUR);
        let before = start("5/day");
        assert!(before.check_n("a", 5).is_allowed());
        let bytes = saved(&before);
        clock.advance(4 * HOUR);
        let mut after = start(text);
        after.restore(&bytes[..]).unwrap();
        assert_eq!(after.check("a").retry_after(), Some(wait));
    }
}

#[test]
fn a_wall_clock_that_was_set_back_meanwhile_refills_nobody() {
    let clock = ManualClock::new();
    clock.set(DAY);
    let before = Limiter::with_clock(gcra("1/min", 5), &clock);
    assert!(before.check_n("a", 5).is_allowed());
    let bytes = saved(&before);
    clock.set(HOUR);
    let mut after = Limiter::with_clock(gcra("1/min", 5), &clock);
    after.restore(&bytes[..]).unwrap();
    assert_eq!(after.check("a").retry_after(), Some(MINUTE));
}

#[test]
fn a_limiter_of_another_type_ends_the_overrides_that_it_cannot_hold() {
    let clock = ManualClock::new();
    let before = Limiter::with_clock(AnyAlgorithm::from(log("10/h")), &clock);
    before.set_override("logged", Override::Quota(log("20/h").into()), None).unwrap();
    before.set_override("kept", Override::Quota(gcra("1/h", 30).into()), None).unwrap();
    before.set_override("blocked", Override::Blocked, None).unwrap();
    let plan = log("40/h").into();
    for (key, plan) in [("logged", None), ("kept", None), ("planned", Some(&plan))] {
        assert!(before.under(plan).check_n(key, 4).is_allowed());
    }

    let mut after = Limiter::<String, Gcra, _>::with_clock(gcra("10/h", 10), &clock);
    let restored = after.restore(&saved(&before)[..]).unwrap();
    assert_eq!((restored.keys, restored.ended_overrides), (4, 1));
    let left =
        ["logged", "kept", "planned", "blocked"].map(|key| after.check_n(key, 0).remaining());
    assert_eq!(left, [6, 26, 6, 0]);
}

#[test]
fn more_than_the_budget_allows_keeps_to_the_budget_and_refills_nobody() {
    for quota in every_algorithm("10/day") {
        let clock = ManualClock::new();
        let before = Limiter::with_options(quota, &clock, seeded());
        assert!((0..30_000_u64).all(|key| before.check_n(&key, 10).is_allowed()));
        before.set_override(&7_u64, Override::Unlimited, None).unwrap();

        let options = seeded().memory_budget(128 << 10).unwrap();
        let mut after = Limiter::with_options(quota, &clock, options);
        let restored = after.restore(&saved(&before)[..]).unwrap();
        assert!(restored.overflowed > 20_000 && restored.keys + restored.overflowed == 30_000);
        assert!(after.stats().bytes <= 128 << 10);
        assert!((0..30_000_u64).all(|key| after.check(&key).is_allowed() == (key == 7)));
    }
}

#[test]
fn saving_while_the_table_grows_and_shrinks_loses_no_key() {
    for quota in [gcra("1/day", 10).into(), AnyAlgorithm::from(log("10/day"))] {
        let limiter = Limiter::with_options(quota, CallerTime, seeded());
        assert!((0..5_000_u64).all(|key| limiter.check_n_at(&key, 10, START).is_allowed()));
        let is_done = AtomicBool::new(false);
        let files = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    (0..20_000_u64).for_each(|key| _ = limiter.check_at(&key, START));
                    (5_000..20_000_u64).for_each(|key| limiter.reset(&key));
                    limiter.shrink_at(START);
                }
            });
            let save = |_| {
                let mut bytes = Vec::new();
                limiter.save_at(&mut bytes, START).map(|()| bytes)
            };
            let files = Vec::from_iter((0..20).map(save));
            is_done.store(true, Relaxed);
            files
        });
        for bytes in files {
            let mut after = Limiter::with_clock(quota, CallerTime);
            after.restore_at(&bytes.unwrap()[..], START).unwrap();
            assert!((0..5_000_u64).all(|key| !after.check_at(&key, START).is_allowed()));
        }
    }
}
