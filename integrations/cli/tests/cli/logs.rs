//! Every kind of log gives the same requests, and what cannot be read is counted.

use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::command::{
    assert_contains, assert_refused, printed, replay, replay_text, report, saved,
};

const CONFIG: &str = "
[policy.login]
routes = 'POST /login'
rate = '1/min'
key = 'user'
count = 'failures'
";

/// Out of order. In order, a success and a failure are admitted, and the next attempt is not.
const COMBINED: &str = r#"192.0.2.1 - al [02/Jan/2027:11:00:09 +0100] "POST /login HTTP/1.1" 200 5 "-" "a \"b\""
192.0.2.1 - al [02/Jan/2027:10:00:01 +0000] "POST /login?x=1 HTTP/1.1" 200 5 "-" "-"
2001:db8::1 - al [02/Jan/2027:10:00:05 +0000] "POST http://a.example/login HTTP/1.1" 401 5 "-" "-"
"#;

const REQUESTS: [(u8, &str, u16); 3] =
    [(9, "192.0.2.1", 200), (1, "192.0.2.1", 200), (5, "2001:db8::1", 401)];

fn written(header: &str, line: &str) -> String {
    let lines = REQUESTS.map(|(second, ip, status)| {
        line.replace("SEC", &second.to_string())
            .replace("ADDR", ip)
            .replace("CODE", &status.to_string())
    });
    format!("{header}{}\n", lines.join("\n"))
}

#[track_caller]
fn assert_reads(log: impl AsRef<[u8]>, options: &str) {
    let found = report(log, CONFIG, options);
    assert_eq!(found, {
        let mut expected = report(COMBINED, CONFIG, "");
        expected["configs"][0]["name"] = found["configs"][0]["name"].clone();
        expected
    });
}

#[test]
fn requests_are_decided_in_time_order_with_their_statuses() {
    let found = report(COMBINED, CONFIG, "");
    assert_eq!((&found["first"], &found["seconds"]), (&json!("2027-01-02T10:00:01Z"), &json!(8.0)));
    let denied = json!([{ "limit": "login", "caller": "user al", "requests": 1 }]);
    assert_eq!(found["configs"][0]["denied_callers"]["most"], denied);
    assert_eq!(found["configs"][0]["chart"]["denied"], json!([0, 0, 0, 0, 0, 0, 0, 0, 1]));
}

#[test]
fn every_format_gives_the_same_report() {
    for (header, line) in [
        ("", r#"ADDR - al [02/Jan/2027:10:00:0SEC +0000] "POST /login HTTP/1.0" CODE -"#),
        (
            "",
            r#"a.example:80 ADDR - al [02/Jan/2027:10:00:0SEC +0000] "POST /login HTTP/2.0" CODE 1"#,
        ),
        (
            "",
            r#"ADDR, 10.0.0.1 - al [2027-01-02T10:00:0SEC+00:00] "POST /\x6cogin HTTP/1.1" CODE 1"#,
        ),
        (
            "",
            r#"{"msec":"179888400SEC.000","remote_addr":"ADDR","request":"POST \/login HTTP\/1.1","status":"CODE","remote_user":"al"}"#,
        ),
        (
            "",
            r#"{"ts":179888400SEC.0,"request":{"remote_ip":"ADDR","method":"POST","uri":"/login"},"user_id":"al","status":CODE}"#,
        ),
        (
            "",
            r#"{"@timestamp":"2027-01-02T11:00:0SEC+01:00","client":{"ip":"ADDR"},"verb":"post","request":"/login","response":CODE,"user":"al"}"#,
        ),
        ("time,ip,method,path,status,user\n", "179888400SEC000,ADDR,POST,/login,CODE,al"),
        (
            "# a note\nDate;Time;Client IP;Request;Status;User;\n",
            "2027-01-02;10:00:0SEC;ADDR;\"POST /login HTTP/1.1\";CODE; al ;",
        ),
        (
            "user\ttimestamp\tip\tmethod\turl\tstatus\n",
            "al\t2027-01-02 10:00:0SEC\tADDR\tPOST\thttps://a.example/login\tCODE.0",
        ),
    ] {
        assert_reads(written(header, line), "");
    }
}

#[test]
fn fields_can_be_named() {
    let line = r#"{"time":7,"at":179888400SEC,"src":"ADDR","request":"POST /login H","status":CODE,"who":{"id":"al"}}"#;
    assert_reads(written("", line), "--field time=at --field IP=src --field user=who.id");
    let config = saved(CONFIG);
    let output = replay_text(written("", line), &format!("--config {}", config.path().display()));
    assert_refused(output, "line 1: the time \"7\" is not like");
}

#[test]
fn the_way_a_log_is_saved_changes_nothing() {
    let gzipped = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let (first, rest) = COMBINED.split_at(COMBINED.find('\n').unwrap() + 1);
    assert_reads([gzipped(first), gzipped(rest)].concat(), "");
    assert_reads(format!("\u{feff}{}", COMBINED.replace('\n', "\r\n\r\n")), "");
    assert_reads(COMBINED.trim_end().replace('\n', "\r"), "");
    assert_reads(format!("\0\0\0{COMBINED}"), "");
    let utf16 = format!("\u{feff}{COMBINED}");
    assert_reads(Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)), "");

    let cut = gzipped(COMBINED);
    assert_refused(replay_text(&cut[..cut.len() - 9], "--rate 1/s --burst 1"), "cannot read");
}

#[test]
fn standard_input_and_several_logs_are_merged() {
    let (first, rest) = COMBINED.split_at(COMBINED.find('\n').unwrap() + 1);
    let (config, first, rest) = (saved(CONFIG), saved(first), saved(rest));
    let mut command = replay("--decisions - --config");
    command.arg(config.path()).arg(rest.path()).stdin(File::open(first.path()).unwrap());
    let expected = "0,192.0.2.1,1,1,0,\n4000000000,2001:db8::1,1,1,0,\n8000000000,192.0.2.1,1,0,0,57000000000\n";
    assert_contains(&printed(command.output().unwrap()), expected);
}

#[test]
fn a_line_counts_once_its_request_is_whole() {
    for line in [
        r#"192.0.2.1 - - [02/Jan/2027:10:00:01 +0000] "GET /a H|TTP/1.1" 200 5 "-" "curl""#,
        r#"{"time":1798884001,"ip":"192.0.2.1","path":"/a"|,"status":200,"x":{"y":[1]}}"#,
    ] {
        let (whole_from, line) = (line.find('|').unwrap(), line.replace('|', ""));
        let cuts = Vec::from_iter((1..=line.len()).rev().map(|length| &line[..length]));
        let found = report(cuts.join("\n"), CONFIG, "");
        assert_eq!(found["requests"], line.len() + 1 - whole_from, "{line}");
        assert_eq!(found["bad_lines"], whole_from - 1, "{line}");
    }
}

#[test]
fn bad_lines_are_counted_and_the_first_are_named() {
    let good = COMBINED.lines().next().unwrap();
    let bad = [
        ("oops", "it has no time in brackets"),
        (r#"192.0.2.1 - - [02/Jan/2027:10:00:01 +0000] "-" 408 -"#, "its request is not HTTP"),
        (r#"192.0.2.1 - - [32/Jan/2027:10:00:01 +0000] "GET / H" 200 -"#, "the time"),
        (r#"192.0.2 - - [02/Jan/2027:10:00:01 +0000] "GET / H" 200 -"#, "is not an address"),
        (r#"192.0.2.1 - - [02/Jan/2027:10:00:01 +0000] "\x16\x03 \x01" 400 -"#, "not HTTP"),
    ];
    // Enough for several chunks, so that line numbers must carry over.
    let log =
        format!("{good}\n").repeat(20_000) + &(bad.map(|it| it.0).join("\n") + "\n").repeat(2);
    let found = report(log, CONFIG, "");
    assert_eq!((&found["requests"], &found["bad_lines"]), (&json!(20_000), &json!(10)));
    for (index, (_, cause)) in bad.into_iter().enumerate() {
        assert_eq!(found["first_bad_lines"][index]["line"], 20_001 + index);
        assert_contains(found["first_bad_lines"][index]["cause"].as_str().unwrap(), cause);
    }
}

#[test]
fn control_characters_never_reach_the_output() {
    let line = r#"{"time":1798884001,"ip":"h\u001b[2J\u009b\u202e","path":"/"}"#;
    let log = format!("{line}\n{line}\n{{\"time\":\"\\u001b[2J\"}}\n");
    for options in ["--rate 1/s --burst 1", "--rate 1/s --burst 1 --json"] {
        let text = printed(replay_text(&log, options));
        assert_contains(&text, "[2J");
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

#[test]
fn a_file_that_is_no_log_is_refused() {
    let config = saved(CONFIG);
    let options = format!("--config {}", config.path().display());
    assert_refused(replay_text("when,who\n1,2\n", &options), "--field time=at");
    assert_refused(replay_text("", &options), "no request");
    assert_refused(replay_text(COMBINED, &format!("{options} --rate 1/s")), "cannot be used with");
}
