//! Saved usage, which anything may have written: it is refused, or can be used and saved again.

#![no_main]

use std::time::Duration;

use highway::{HighwayHash, HighwayHasher, Key};
use libfuzzer_sys::fuzz_target;
use ratecore::{
    AnyAlgorithm, CalendarWindow, Gcra, Limiter, ManualClock, Options, Rate, SlidingLog,
    SlidingWindow, UnkeyedLimiter, Zone,
};

const BUDGET: usize = 64 << 10;

/// No mutation would ever find a checksum, so the input is a frame's contents.
fn framed(contents: &[u8]) -> Vec<u8> {
    let checksum = HighwayHasher::new(Key([0; 4])).hash64(contents).to_le_bytes();
    let length = (contents.len() as u32).to_le_bytes();
    [&b"ratecore\x01\0\0\0"[..], &length, contents, &checksum].concat()
}

fn quotas() -> [AnyAlgorithm; 4] {
    let daily = Rate::per_day(100);
    [
        Gcra::new(Rate::per_week(100), 100).unwrap().into(),
        SlidingWindow::new(daily, 60).unwrap().into(),
        SlidingLog::new(daily).unwrap().into(),
        CalendarWindow::new(daily, Zone::UTC).unwrap().into(),
    ]
}

fuzz_target!(|input: &[u8]| {
    let Some((&choice, contents)) = input.split_first() else { return };
    let [quota, next] = [choice, choice / 4].map(|it| quotas()[usize::from(it % 4)]);
    let (clock, file) = (ManualClock::new(), framed(contents));
    let options = Options::with_seed([7; 32]).memory_budget(BUDGET).unwrap();
    let mut keyed = Limiter::<String, _, _>::with_options(quota, &clock, options);
    let mut unkeyed = UnkeyedLimiter::with_clock(quota, &clock);
    let _ = keyed.restore(contents);
    if keyed.restore(&file[..]).is_err() && unkeyed.restore(&file[..]).is_err() {
        return;
    }
    // These are the keys of the seeds.
    let keys =
        [7, 15, 23, 39, 55, 79, 119].map(|len| String::from_iter(('a'..='z').cycle().take(len)));
    for quota in [next, quota] {
        keys.iter().for_each(|key| _ = (keyed.check(key).wait(), keyed.charge(key, 3)));
        let _ = (unkeyed.check().wait(), unkeyed.charge(3));
        clock.advance(Duration::from_secs(5_000));
        let _ = (keyed.set_quota(quota), unkeyed.set_quota(quota), keyed.shrink());
        assert!(keyed.stats().bytes <= BUDGET);

        let mut again = Vec::new();
        keyed.save(&mut again).and_then(|()| unkeyed.save(&mut again)).unwrap();
        let mut again = &again[..];
        keyed.restore(&mut again).expect("what was written is read");
        unkeyed.restore(again).expect("what was written is read");
    }
});
