//! Bad input stops a replay with its cause, before anything is printed.

use crate::command::{assert_refused, replay, replay_file, replay_text};

const OPTIONS: &str = "--rate 1/s --burst 2 --decisions";

#[test]
fn a_bad_row_is_named_with_its_cause() {
    for (row, cause) in [
        ("soon,a,1", "t_ns \"soon\" is not a whole number"),
        ("1.5E+09,a,1", "t_ns \"1.5E+09\" is not a whole number"),
        (",a,1", "t_ns \"\" is not a whole number"),
        ("18446744073709551616,a,1", "t_ns \"18446744073709551616\" does not fit in 64 bits"),
        ("9,b,1", "t_ns goes backwards, from 10 to 9"),
        ("#N/A,a,1", "#N/A is a spreadsheet's error"),
        ("10,a,-1", "cost \"-1\" is not a whole number"),
        ("10, ,1", "the key is empty"),
        ("10,a", "the row has only 2 of the header's 3 fields"),
        ("10,a,1,000", "the row has 4 fields and the header 3"),
        ("10,\"a,1", "a quote is opened and never closed"),
        ("10, \"a\",1", "a space before an opening quote"),
    ] {
        let trace = format!("t_ns,key,cost\n10,a,1\n{row}\n20,a,1\n");
        assert_refused(replay_text(trace, OPTIONS), &format!("line 3: {cause}"));
    }
}

#[test]
fn the_line_is_the_one_an_editor_shows() {
    let trace = "\u{feff}# note\n\nt_ns,key\n0,\"two\nlines\"\n,\n\n# note\n\nsoon,a\n";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_refused(replay_text(trace.replace('\n', line_end), OPTIONS), "line 10: t_ns");
    }
}

#[test]
fn a_bad_header_is_named_with_its_cause() {
    for (trace, cause) in [
        ("", "there is no header"),
        ("# only a note\n", "there is no header"),
        ("0,a,1\n", "line 1: the header has no t_ns column"),
        ("# note\nt_ns,client\n", "line 2: the header has no key column"),
        ("t_ns;key\n", "only [\"t_ns;key\"]; name the columns with commas"),
        ("t_ns,key,Key\n", "line 1: the header has more than one key column"),
    ] {
        assert_refused(replay_text(trace, OPTIONS), cause);
    }
}

#[test]
fn a_key_that_looks_like_a_comment_is_not_dropped() {
    let output = replay_text("key,t_ns\n# a note\n#general,5\n", OPTIONS);
    assert_refused(output, "line 3: \"#general,5\" could be a comment or a request");
}

#[test]
fn another_encoding_is_refused() {
    assert_refused(replay_text(b"t_ns,key\n0,n\xe9\n", OPTIONS), "line 2: the text is not UTF-8");
}

#[test]
fn a_missing_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(replay_file(&folder.path().join("absent.csv"), OPTIONS), "absent.csv");
}

#[test]
fn a_file_needs_a_whole_and_valid_quota() {
    for (options, cause) in [
        ("--burst 5", "needs a rate, such as --rate"),
        ("--rate 30/min", "needs a burst"),
        ("--rate 30/min --burst 0", "a burst of 0"),
        ("--rate 5/month --burst 5", "months and years vary in length"),
        ("--rate -1/min --burst 5", "a number is negative"),
        ("--rate 30/min --burst 5 --algorithm guess", "possible values: gcra"),
        ("--algorithm fixed-window", "fixed-window on a trace file needs a rate"),
        ("--algorithm token-bucket --rate 30/min", "token-bucket on a trace file needs a burst"),
        ("--algorithm sliding-window --rate 30/min", "needs a number of segments"),
        ("--algorithm sliding-window --rate 30/min --segments 0", "cannot have 0 segments"),
        ("--algorithm sliding-window --rate 30/min --segments 129", "cannot have 129 segments"),
        ("--algorithm sliding-log --rate 100000/h", "a strict sliding window"),
    ] {
        assert_refused(replay_text("t_ns,key\n0,a\n", options), cause);
    }
}

#[test]
fn a_flag_of_another_algorithm_is_refused() {
    let algorithms = ["gcra", "token-bucket", "sliding-window", "fixed-window", "sliding-log"];
    for (flag, value, owners) in [
        ("--burst", "5", "gcra or token-bucket"),
        ("--smooth", "", "token-bucket"),
        ("--segments", "4", "sliding-window"),
        ("--strict", "", "sliding-window"),
    ] {
        for algorithm in algorithms.into_iter().filter(|algorithm| !owners.contains(algorithm)) {
            let output = replay(&format!("--algorithm {algorithm} {flag} {value}")).output();
            let cause = format!(
                "{flag} does not apply to {algorithm}; drop it, or use --algorithm {owners}"
            );
            assert_refused(output.unwrap(), &cause);
        }
    }
}

#[test]
fn unix_time_in_another_unit_is_named() {
    for (zeros, unit) in [("", "seconds"), ("000", "milliseconds"), ("000000", "microseconds")] {
        let trace = format!("t_ns,key\n1431857103{zeros},a\n1431943559{zeros},a\n");
        for options in [OPTIONS, "--rate 1/s --burst 2 --json"] {
            assert_refused(replay_text(&trace, options), &format!("Unix time in {unit}"));
        }
    }
}
