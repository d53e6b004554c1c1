//! Runs the binary and reads what it prints.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::NamedTempFile;

pub(crate) const HEADER: &str = "t_ns,key,cost,allowed,remaining,retry_after_ns\n";

/// The command, with arguments separated by spaces.
pub(crate) fn ratecore(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratecore"));
    command.args(arguments.split_whitespace()).env_remove("RATECORE_STORE_URL");
    command
}

pub(crate) fn replay(options: &str) -> Command {
    ratecore(&format!("replay {options}"))
}

/// The JSON report on `log` under the policies of `config`.
#[track_caller]
pub(crate) fn report(log: impl AsRef<[u8]>, config: &str, options: &str) -> serde_json::Value {
    let config = saved(config);
    let options = format!("--json --config {} {options}", config.path().display());
    serde_json::from_str(&printed(replay_text(log, &options))).unwrap()
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub(crate) fn assert_refused(output: Output, cause: &str) {
    assert_contains(&String::from_utf8_lossy(&output.stderr), cause);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}", output.status);
    assert_eq!(output.stdout, b"");
}

pub(crate) fn replay_file(path: &Path, options: &str) -> Output {
    replay(options).arg(path).output().unwrap()
}

pub(crate) fn replay_text(trace: impl AsRef<[u8]>, options: &str) -> Output {
    replay_file(saved(trace).path(), options)
}

pub(crate) fn saved(trace: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, trace).unwrap();
    file
}

/// The standard output of a run that must succeed without a warning.
#[track_caller]
pub(crate) fn printed(output: Output) -> String {
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success(), "{}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// The rows below the header.
pub(crate) fn rows(csv: &str) -> Vec<csv::StringRecord> {
    let mut reader = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(csv.as_bytes());
    reader.records().map(Result::unwrap).collect()
}

pub(crate) fn csv_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.filter(|path| path.extension() == Some("csv".as_ref())).collect();
    assert!(!files.is_empty(), "{} holds no CSV files", folder.display());
    files.sort();
    files
}
