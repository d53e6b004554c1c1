//! The committed picture is the one that the code draws.

use std::process::Command;

const COMMITTED: &str = include_str!("../../../docs/algorithms.svg");

#[test]
fn is_current() {
    let output =
        Command::new(env!("CARGO_BIN_EXE_ratecore-bench")).arg("picture").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(
        String::from_utf8(output.stdout).unwrap().lines().eq(COMMITTED.lines()),
        "redraw it: cargo run -p ratecore-bench -- picture > docs/algorithms.svg"
    );
}
