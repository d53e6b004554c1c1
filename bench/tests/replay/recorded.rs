//! Replay agrees with the decisions recorded from other limiters.

use std::fs;
use std::path::Path;

use crate::command::{csv_files, printed, replay_file, rows};

#[test]
fn matches_governor() {
    assert_eq!(check_folder("governor"), 13 * 400);
}

#[test]
fn matches_go_rate() {
    assert_eq!(check_folder("go-rate"), 10 * 400);
}

/// Returns the number of decisions compared.
fn check_folder(system: &str) -> usize {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(system);
    csv_files(&folder).iter().map(|path| check_file(path)).sum()
}

fn check_file(path: &Path) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let recorded = rows(&text);
    let replayed = rows(&printed(replay_file(path, &options(&text))));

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
