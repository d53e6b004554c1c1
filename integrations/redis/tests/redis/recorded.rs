//! Through Redis, the decisions are those recorded from other limiters.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ratecore::{
    AnyAlgorithm, FixedWindow, Gcra, ManualClock, SlidingLog, SlidingWindow, TokenBucket,
};
use ratecore_redis_servers::Server;

use crate::support::{Limiter, open_on, shared};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/recorded");

#[test]
fn every_recorded_decision_is_matched() {
    let Some(server) = Server::start() else { return };
    let systems = entries(Path::new(RECORDINGS)).filter(|path| path.is_dir());
    let traces: Vec<_> = systems.flat_map(|system| entries(&system)).collect();
    let decisions: usize = traces.iter().map(|trace| replay(&server, trace)).sum();
    assert_eq!((traces.len(), decisions), (63, 25_980));
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Returns the number of decisions.
fn replay(server: &Server, trace: &Path) -> usize {
    let (name, text) = (trace.display().to_string(), fs::read_to_string(trace).unwrap());
    let lines: Vec<_> = text.lines().collect();
    let [settings, _columns, rows @ ..] = lines.as_slice() else { panic!("{name} has no header") };
    let clock = Arc::new(ManualClock::new());
    let limiter: Limiter = open_on(&clock, &server.url()).limiter(&name, algorithm(settings));

    for row in rows {
        let cells: Vec<_> = row.split(',').collect();
        let [time, key, cost, allowed, remaining, wait] = cells.try_into().unwrap();
        clock.set(Duration::from_nanos(time.parse().unwrap()));
        let decision = shared(limiter.check_n(key, cost.parse().unwrap()));

        // Each system leaves empty what it does not report.
        let agrees = |cell: &str, ours| cell.is_empty() || Some(cell.parse().unwrap()) == ours;
        let is_matched = agrees(allowed, Some(u128::from(decision.is_allowed())))
            && agrees(remaining, Some(decision.remaining().into()))
            && agrees(wait, decision.retry_after().map(|wait| wait.as_nanos()));
        assert!(is_matched, "{name}: recorded {row}, decided {decision:?}");
    }
    rows.len()
}

fn algorithm(settings: &str) -> AnyAlgorithm {
    let settings: HashMap<_, _> = settings.split(' ').filter_map(|it| it.split_once('=')).collect();
    let rate = settings["rate"].parse().unwrap();
    let number = |name| settings[name].parse::<u32>().unwrap();
    match settings["algorithm"] {
        "gcra" => Gcra::new(rate, number("burst").into()).unwrap().into(),
        "token-bucket" => TokenBucket::new(rate, number("burst").into()).unwrap().into(),
        "fixed-window" => FixedWindow::new(rate).unwrap().into(),
        "sliding-window" => SlidingWindow::new(rate, number("segments")).unwrap().into(),
        "sliding-log" => SlidingLog::new(rate).unwrap().into(),
        other => panic!("no algorithm is called {other}"),
    }
}
