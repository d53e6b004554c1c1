//! Replay agrees with the decisions recorded from other limiters.

use std::fs;
use std::path::Path;

use crate::command::{csv_files, printed, replay_file, rows};

/// Each system's folder, with its count of traces and of decisions.
const SYSTEMS: [(&str, usize, usize); 4] =
    [("dotnet", 29, 11_620), ("drf", 11, 5_160), ("go-rate", 10, 4_000), ("governor", 13, 5_200)];

#[test]
fn every_system_is_matched() {
    let (mut all_traces, mut all_decisions) = (0, 0);
    for (system, traces, decisions) in SYSTEMS {
        assert_eq!(check_folder(system, str::to_owned), (traces, decisions), "{system}");
        all_traces += traces;
        all_decisions += decisions;
    }
    assert_eq!((all_traces, all_decisions), (63, 25_980));
}

#[test]
fn go_rate_is_also_matched_by_a_smooth_token_bucket() {
    let as_token_bucket = |options: &str| {
        assert!(options.contains("=gcra"), "{options}");
        options.replace("=gcra", "=token-bucket --smooth")
    };
    assert_eq!(check_folder("go-rate", as_token_bucket), (10, 4_000));
}

/// Replays under the recorded options as `adapt` rewrites them. Counts the traces and decisions.
fn check_folder(system: &str, adapt: fn(&str) -> String) -> (usize, usize) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(system);
    let traces = csv_files(&folder);
    (traces.len(), traces.iter().map(|path| check_file(path, adapt)).sum())
}

fn check_file(path: &Path, adapt: fn(&str) -> String) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let recorded = rows(&text);
    let replayed = rows(&printed(replay_file(path, &adapt(&options(&text)))));

    assert_eq!(replayed.len(), recorded.len(), "{}", path.display());
    for (ours, theirs) in replayed.iter().zip(&recorded) {
        let agree = ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(ours, theirs)| theirs.is_empty() || ours == theirs);
        assert!(agree, "{}: replayed {ours:?}, recorded {theirs:?}", path.display());
    }
    recorded.len()
}

fn options(recording: &str) -> String {
    let settings = recording.lines().next().and_then(|line| line.strip_prefix('#')).unwrap();
    settings
        .split_whitespace()
        .filter(|setting| !setting.starts_with("system=") && !setting.starts_with("version="))
        .fold("--decisions".to_owned(), |options, setting| format!("{options} --{setting}"))
}
