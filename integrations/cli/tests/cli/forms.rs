//! The ways in which people save a trace all give the same decisions.

use crate::command::{HEADER, printed, replay_text};

const OPTIONS: &str = "--rate 1/s --burst 2 --decisions";
const CLEAN: &str = "t_ns,key,cost\n0,a,2\n5,a,1\n5,b,3\n";
const DECISIONS: &str = "0,a,2,1,0,\n5,a,1,0,0,999999995\n5,b,3,0,2,\n";

#[track_caller]
fn assert_decides(trace: &str, decisions: &str) {
    assert_eq!(printed(replay_text(trace, OPTIONS)), format!("{HEADER}{decisions}"), "{trace:?}");
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let commented = format!("# saved by hand\n{CLEAN}");
    for trace in [CLEAN, &commented] {
        assert_decides(trace, DECISIONS);
        assert_decides(trace.trim_end(), DECISIONS);
        assert_decides(&trace.replace('\n', "\r\n"), DECISIONS);
        assert_decides(&trace.replace('\n', "\r"), DECISIONS);
        assert_decides(&format!("\u{feff}{trace}"), DECISIONS);
    }
}

#[test]
fn columns_are_found_by_name() {
    assert_decides("T_NS,Key,COST\n0,a,2\n5,a,1\n5,b,3\n", DECISIONS);
    assert_decides("cost,note,key,t_ns\n2,\"two\nlines\",a,0\n1,,a,5\n3,x,b,5\n", DECISIONS);
}

#[test]
fn spaces_quotes_and_padding_change_nothing() {
    assert_decides(" t_ns , key , cost \n0, a ,2\n 5,a, 1\n5\t,\tb,3 \n", DECISIONS);
    assert_decides("\"t_ns\",\"key\",\"cost\"\n\"0\",\"a\",\"2\"\n5,\"a\",1\n5,b,3\n", DECISIONS);
    assert_decides("t_ns,key,cost,\n0,a,2,\n5,a,1\n5,b,3,,\n", DECISIONS);
}

#[test]
fn blank_rows_and_comments_are_skipped() {
    assert_decides("\n\nt_ns,key,cost\n\n0,a,2\n  \n,,\n5,a,1\n5,b,3\n\n", DECISIONS);
    assert_decides("t_ns,key,cost\n# an odd,\"quote\n0,a,2\n5,a,1\n5,b,3\n# the end", DECISIONS);
}

#[test]
fn a_cost_that_is_left_out_is_one() {
    assert_decides("t_ns,key\n0,a\n", "0,a,1,1,1,\n");
    assert_decides("t_ns,key,cost\n0,a,\n", "0,a,1,1,1,\n");
}

#[test]
fn a_header_alone_is_an_empty_trace() {
    assert_decides("t_ns,key\n", "");
}

#[test]
fn keys_stay_text() {
    let keys = ["7", "007", "7.0", "a", "A", "#tag", "né", "\"a,b\"", "\"a\"\"b\"", "\"a\nb\""];
    let lines = |suffix: &str| keys.map(|key| format!("0,{key}{suffix}\n")).concat();
    assert_decides(&format!("t_ns,key\n{}", lines("")), &lines(",1,1,1,"));
}

#[test]
fn printed_decisions_are_a_trace() {
    assert_decides(&format!("{HEADER}{DECISIONS}"), DECISIONS);
}
