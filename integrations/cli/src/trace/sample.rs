//! Ten minutes of made-up traffic, for a replay that is given no file.

use std::time::Duration;

use ratecore::Rate;

use super::TraceRow;

pub(crate) const RATE: Rate = Rate::per_minute(30);
pub(crate) const BURST: u64 = 5;
pub(crate) const SEGMENTS: u32 = 6;

const LENGTH_MS: u64 = 10 * 60 * 1_000;

/// Many visitors who keep within the default quota, and three clients who do not.
pub(super) fn requests() -> Vec<TraceRow> {
    let mut requests = Vec::new();
    let mut client = |key: &str, first_ms: u64, every_ms: usize, at_once: usize| {
        for at in (first_ms..LENGTH_MS).step_by(every_ms).map(Duration::from_millis) {
            requests.extend(vec![TraceRow { at, key: key.to_owned(), cost: 1 }; at_once]);
        }
    };
    for visitor in 0..200 {
        client(&format!("visitor-{visitor}"), visitor * 150, 30_000, 3);
    }
    client("scraper", 0, 250, 1);
    client("poller", 0, 1_000, 1);
    client("batch-job", 0, 60_000, 20);

    requests.sort_by_key(|request| request.at);
    requests
}
