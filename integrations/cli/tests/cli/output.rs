//! What a replay prints.

use std::io;

use crate::command::{HEADER, assert_contains, printed, replay, replay_text};

#[test]
fn the_summary_counts_requests_and_ranks_limited_keys() {
    let trace = "t_ns,key\n0,calm\n0,b\n0,b\n0,a\n0,a\n0,loud\n0,loud\n0,loud\n";
    let summary = printed(replay_text(trace, "--algorithm gcra --rate 30/min --burst 1"));

    assert_contains(&summary, "requests  8\nadmitted  4\ndenied    4\n");
    assert_contains(&summary, "keys      4 seen, 3 limited, 4 held at the end\n");
    assert_contains(&summary, " bytes\n");
    assert_contains(&summary, " ns per decision\n");
    let ranking: Vec<_> = summary.lines().skip_while(|line| !line.ends_with("  key")).collect();
    assert_eq!(
        ranking,
        [
            r#"  denied  admitted  key"#,
            r#"       2         1  "loud""#,
            r#"       1         1  "a""#,
            r#"       1         1  "b""#,
        ]
    );
}

#[test]
fn the_summary_escapes_control_characters() {
    let trace = "t_ns,key,cost\n0,\"a\u{1b}[2J\nb\",2\n";
    let summary = printed(replay_text(trace, "--rate 1/s --burst 1"));
    assert_contains(&summary, r#""a\u{1b}[2J\nb""#);
}

#[test]
fn an_empty_trace_has_no_time_per_decision() {
    let summary = printed(replay_text("t_ns,key\n", "--rate 1/s --burst 1"));
    assert_contains(&summary, "requests  0\n");
    assert!(!summary.contains("per decision"), "{summary}");
}

#[test]
fn no_arguments_replay_the_sample_and_state_its_quota() {
    let summary = printed(replay("").output().unwrap());
    assert_contains(&summary, "a generated sample through gcra at 30/min, burst 5\n");
    // All 12,000 from visitors, 304 each from the scraper and the poller, and 5 of each batch.
    assert_contains(&summary, "requests  15200\nadmitted  12658\n");
}

#[test]
fn every_algorithm_runs_on_the_sample() {
    // The terms are the visitors, the scraper and the poller, and the batches.
    for (options, quota, admitted) in [
        ("token-bucket", "token-bucket at 30/min, burst 5", 10_000 + 2 * 50 + 50),
        ("token-bucket --smooth", "token-bucket at 30/min, burst 5, smooth", 12_000 + 2 * 304 + 50),
        ("sliding-window", "sliding-window at 30/min, segments 6", 12_000 + 2 * 300 + 200),
        ("fixed-window", "fixed-window at 30/min", 12_000 + 2 * 300 + 200),
        ("sliding-log", "sliding-log at 30/min", 12_000 + 2 * 300 + 200),
    ] {
        let summary = printed(replay(&format!("--algorithm {options}")).output().unwrap());
        assert_contains(&summary, &format!("a generated sample through {quota}\n"));
        assert_contains(&summary, &format!("admitted  {admitted}\n"));
    }
}

#[test]
fn a_strict_window_holds_permits_a_segment_longer() {
    let window = "--algorithm sliding-window --rate 1/4s --segments 4 --decisions";
    for (flag, wait) in [("", "4000000000"), ("--strict", "5000000000")] {
        let decisions = printed(replay_text("t_ns,key\n0,a\n0,a\n", &format!("{window} {flag}")));
        assert_eq!(decisions, format!("{HEADER}0,a,1,1,0,\n0,a,1,0,0,{wait}\n"));
    }
}

#[test]
fn the_sample_takes_another_quota() {
    let summary = printed(replay("--rate 100/s --burst 20").output().unwrap());
    assert_contains(&summary, "admitted  15200\ndenied    0\n");
}

#[test]
fn decisions_keep_standard_output_to_themselves() {
    let output = replay("--decisions").output().unwrap();
    let csv = String::from_utf8(output.stdout).unwrap();
    assert!(csv.starts_with(HEADER));
    assert_eq!(csv.lines().count(), 1 + 15_200);
    assert_contains(&String::from_utf8_lossy(&output.stderr), "30/min, burst 5");
}

#[test]
fn a_closed_pipe_ends_the_replay_quietly() {
    for options in ["", "--decisions"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output = replay(options).stdout(writer).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
