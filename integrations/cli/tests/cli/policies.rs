//! A replay's report agrees with a naive model.

use std::collections::BTreeMap;

use serde_json::json;

use crate::command::{assert_contains, printed, replay_file, replay_text, report, rows, saved};

/// A request's second of the day, its client, and its path.
type Request = (u32, u32, &'static str);

fn log_of(requests: &[Request]) -> String {
    let line = |&(at, client, path): &Request| {
        let time = format!("02/Jan/2027:{:02}:{:02}:{:02} +0000", at / 3600, at / 60 % 60, at % 60);
        format!("10.0.0.{client} - - [{time}] \"GET {path} HTTP/1.1\" 200 5\n")
    };
    requests.iter().map(line).collect()
}

/// Two servers' logs, one after the other, each with lines up to a minute late.
fn traffic() -> Vec<Request> {
    let mut rng = fastrand::Rng::with_seed(7);
    let request = |number: u32| {
        let most = rng.u32(1..200);
        let path = ["/", "/search", "/health"][rng.usize(..3)];
        (number % 12_000 / 4 + rng.u32(..60), rng.u32(..most), path)
    };
    (0..24_000).map(request).collect()
}

fn config(search: usize) -> String {
    format!(
        "fallback = 'site'
        exempt = '/health'
        policy.site = {{ rate = '6/min', key = 'ip' }}
        policy.search = {{ routes = '/search', rate = '{search}/min', key = 'ip' }}"
    )
}

/// Whether each request is admitted. A permit returns 61 s after the second that it was spent in.
fn naive(sorted: &[Request], search: usize) -> Vec<bool> {
    let mut admitted = BTreeMap::<_, Vec<u32>>::new();
    let decide = |&(at, client, path): &Request| {
        let times = admitted.entry((client, path)).or_default();
        let in_use = times.iter().filter(|&&time| at - time <= 60).count();
        let passes = path == "/health" || in_use < if path == "/" { 6 } else { search };
        times.extend(passes.then_some(at));
        passes
    };
    sorted.iter().map(decide).collect()
}

fn sorted(mut requests: Vec<Request>) -> Vec<Request> {
    requests.sort_by_key(|&(at, ..)| at);
    requests
}

#[test]
fn every_decision_is_the_models() {
    let (log, config, sorted) = (saved(log_of(&traffic())), saved(config(3)), sorted(traffic()));
    let options = format!("--decisions --config {}", config.path().display());
    let decided = rows(&printed(replay_file(log.path(), &options)));
    let expected = naive(&sorted, 3);
    assert_eq!(decided.len(), expected.len());
    assert!(expected.iter().filter(|&&passes| !passes).count() > 500);
    for ((row, request), passes) in decided.iter().zip(&sorted).zip(expected) {
        assert_eq!((&row[1], &row[3] == "1"), (&*format!("10.0.0.{}", request.1), passes));
    }
}

#[test]
fn totals_busiest_periods_and_the_change_are_the_models() {
    let (sorted, second) = (sorted(traffic()), saved(config(5)));
    let options = format!("--config {}", second.path().display());
    let found = report(log_of(&traffic()), &config(3), &options);
    let (before, after) = (naive(&sorted, 3), naive(&sorted, 5));
    let count = |wanted: &dyn Fn(usize) -> bool| (0..sorted.len()).filter(|&at| wanted(at)).count();
    assert_eq!(found["configs"][1]["denied"], count(&|at| !after[at]));
    assert_eq!(found["configs"][0]["unlimited"], count(&|at| sorted[at].2 == "/health"));
    assert_eq!(found["change"]["freed"]["requests"], count(&|at| !before[at] && after[at]));
    assert_eq!(found["change"]["newly_refused"]["requests"], count(&|at| before[at] && !after[at]));

    let search = &found["configs"][0]["limits"][0];
    assert_eq!(search["denied"], count(&|at| !before[at] && sorted[at].2 == "/search"));
    assert_eq!(search["denied"], found["configs"][0]["policies"][0]["denied"]);
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for &(at, client, _) in sorted.iter().filter(|request| request.2 == "/search") {
        times.entry(client).or_default().push(at);
    }
    let peak = |times: &Vec<u32>| {
        times
            .iter()
            .map(|&from| times.iter().filter(|at| (from..from + 60).contains(at)).count())
            .max()
    };
    let mut peaks = Vec::from_iter(times.values().filter_map(peak));
    peaks.sort_unstable();
    let at = |share: f64| peaks[(peaks.len() as f64 * share).ceil() as usize - 1];
    let expected = json!({
        "callers": peaks.len(), "is_sampled": false,
        "median": at(0.5), "p99": at(0.99), "p999": at(0.999), "most": at(1.0),
    });
    assert_eq!(search["busiest"], expected);
}

#[test]
fn a_limit_that_the_log_cannot_judge_is_named_and_refuses_nobody() {
    let config = saved(
        "fallback = 'api'
        policy.internal = { rate = '1/min', key = 'ip' }
        [policy.api.limit]
        tenant = { rate = '1/min', key = 'tenant' }
        paid = { rate = '1/min', key = 'ip', when = { plan = 'pro' } }
        tokens = { rate = '1/min', key = 'ip', count = 'cost' }
        user = { rate = '3/min', key = ['user', 'ip'], in_flight = 1 }",
    );
    let options = format!("--config {}", config.path().display());
    let text = printed(replay_text(log_of(&[(0, 1, "/"); 4]), &options));
    for part in [
        "admitted  3\ndenied    1 (25.00%)\n",
        "api.tenant could not be judged: the logs have no tenant.",
        "api.paid could not be judged: the logs have no plan.",
        "api.tokens could not be judged: the logs have no cost.",
        "api.user/in-flight could not be judged: the logs do not say how long",
        "api.user was judged as if no request had a user",
        "internal could not be judged: it has no route.",
    ] {
        assert_contains(&text, part);
    }
}

#[test]
fn trials_and_blocks_are_counted_apart() {
    let config = "fallback = 'site'
        block = { after = '2/min', duration = '1h' }
        policy.site = { rate = '3/min', key = 'ip', limit.less = { rate = '1/min', key = 'ip', dry_run = true } }";
    let found = &report(log_of(&[(0, 1, "/"); 7]), config, "")["configs"][0];
    assert_eq!([&found["admitted"], &found["denied"], &found["blocked"]], [3, 4, 3]);
    assert_eq!(found["denied_by_trials"]["requests"], 2);
    assert_eq!(found["policies"][0]["admitted"], 3);
}

#[test]
fn a_listed_proxy_is_seen_through() {
    let config = "fallback = 'site'
        client_ip.trusted_proxies = '10.0.0.0/8'
        policy.site = { rate = '1/min', key = 'ip' }";
    let line =
        |client| log_of(&[(0, 1, "/")]).replace('\n', &format!(" \"-\" \"a\" \"{client}\"\n"));
    let found = report(["192.0.2.1", "192.0.2.2", "192.0.2.2"].map(line).concat(), config, "");
    let denied = json!([{ "limit": "site", "caller": "ip 192.0.2.2", "requests": 1 }]);
    assert_eq!(found["configs"][0]["denied_callers"]["most"], denied);
}
