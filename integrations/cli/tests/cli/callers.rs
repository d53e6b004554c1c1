//! The commands that act on one caller, beside an application that shares their Redis.

use std::net::IpAddr;
use std::process::Output;

use ratecore_policy::{Identity, Policies, Request};
use ratecore_redis_servers::{Server, unused_url};

use crate::command::{assert_contains, assert_refused, printed, ratecore, saved};

const CONFIG: &str = "
fallback = 'api'
block = { after = '3/h', duration = '1h' }
[policy.api]
rate = '2/h'
key = 'user'
plans.pro = '50/h'
limit.daily = { rate = '100/day', key = 'user' }
";

struct Call(Identity);

impl Request for Call {
    fn method(&self) -> &str {
        "GET"
    }

    fn path(&self) -> &str {
        "/"
    }

    fn peer(&self) -> IpAddr {
        [192, 0, 2, 1].into()
    }

    fn identity(&self) -> Option<&Identity> {
        Some(&self.0)
    }
}

fn config(url: &str) -> String {
    format!("store = {{ url = '{url}', timeout = '5s' }}{CONFIG}")
}

fn run(config: &str, arguments: &str) -> Output {
    ratecore(arguments).arg("--config").arg(saved(config).path()).output().unwrap()
}

/// Each time from a new instance, which remembers no denial.
fn admitted(config: &str, identity: &Identity, count: usize) -> usize {
    let (policies, call) =
        (Policies::new(&config.parse().unwrap()).unwrap(), Call(identity.clone()));
    (0..count).filter(|_| policies.check(&call).rejection().is_none()).count()
}

fn words(output: Output) -> String {
    Vec::from_iter(printed(output).split_whitespace()).join(" ")
}

#[test]
fn usage_is_shown_under_the_callers_plan_and_can_be_reset() {
    let Some(server) = Server::start() else { return };
    let (config, pro) = (config(&server.url()), Identity::default().user("al").plan("pro"));
    assert_eq!(admitted(&config, &pro, 7), 7);
    for _ in 0..2 {
        let usage = words(run(&config, "usage user=al"));
        assert!(usage.contains("api 43 50") && usage.contains("api.daily 93 100"), "{usage}");
    }
    assert_eq!(printed(run(&config, "reset user=al --limit api")), "Reset api.\n");
    assert_contains(&words(run(&config, "usage user=al")), "api 2 2 0s api.daily 93 100");
    assert_eq!(admitted(&config, &pro, 51), 50);
}

#[test]
fn an_override_is_set_listed_and_ended() {
    let Some(server) = Server::start() else { return };
    let (config, al) = (config(&server.url()), Identity::default().user("al"));
    assert_refused(run(&config, "override user=al --rate 5/h"), "one of api, api.daily");
    printed(run(&config, "override user=al --limit api --rate 5/h --for 2d"));
    assert_eq!(admitted(&config, &al, 6), 5);
    assert_contains(&words(run(&config, "override user=al --list")), "api 5/h, for ");
    assert_eq!(words(run(&config, "override user=bo")), "The caller has no override.");
    assert_contains(
        &words(run(&config, "override user=al --end")),
        "Ended the override of api. The",
    );
    assert_eq!(admitted(&config, &al, 1), 0);
}

#[test]
fn a_block_is_shown_and_lifted() {
    let Some(server) = Server::start() else { return };
    let (config, user) = (config(&server.url()), |name| Identity::default().user(name));
    assert_eq!((admitted(&config, &user("al"), 5), admitted(&config, &user("bo"), 1)), (2, 0));
    assert_contains(&words(run(&config, "usage ip=192.0.2.1")), "blocked for");
    assert_contains(&words(run(&config, "unblock 192.0.2.1")), "Unblocked 192.0.2.1");
    assert_eq!(admitted(&config, &user("bo"), 1), 1);
    assert_contains(&words(run(&config, "unblock 192.0.2.1")), "was not blocked");
    assert_refused(run(&config, "usage tenant=a"), "choose from ip, user");
}

#[test]
fn without_a_store_that_answers_each_fails() {
    for arguments in ["usage user=al", "reset user=al", "override user=al", "unblock ::1"] {
        assert_refused(run(CONFIG, arguments), "usage lives in the application's process");
        assert_refused(run(&config(&unused_url()), arguments), "error: ");
    }
}
