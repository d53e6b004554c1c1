//! The committed pictures are the ones that the code draws.

use std::fs;
use std::path::Path;
use std::process::Command;

#[track_caller]
fn assert_draws(command: &str, picture: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let output = Command::new(env!("CARGO_BIN_EXE_ratecore-bench"))
        .args(command.split(' '))
        .current_dir(&root)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let committed = fs::read_to_string(root.join(picture)).unwrap();
    assert!(
        String::from_utf8(output.stdout).unwrap().lines().eq(committed.lines()),
        "redraw it: cargo run -p ratecore-bench -- {command} > {picture}"
    );
}

#[test]
fn the_algorithms_are_current() {
    assert_draws("picture", "docs/algorithms.svg");
}

#[test]
fn the_speed_chart_is_current() {
    assert_draws("chart docs/benchmarks.md", "docs/speed.svg");
}
