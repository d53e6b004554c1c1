//! Shared limits when callers hang up, Redis is far away or paused, or the quota changes.

use std::thread;
use std::time::{Duration, Instant};

use ratecore_redis_servers::Server;
use ratecore_tower::Policies;
use ratecore_tower::policy::Outcome::{Admitted, Blocked, Rejected};

use crate::deployment::{Get, eventually, instance, on_a_server_and_a_cluster, patient};
use crate::harness::{HOUR, config, held_for, only_policy};
use crate::relay;

on_a_server_and_a_cluster!(
    a_refused_address_that_hangs_up_leaves_the_daily_budget_alone,
    a_blocked_address_that_hangs_up_leaves_the_daily_budget_alone,
    a_block_is_not_hidden_by_a_limit_with_a_longer_wait,
    correct_logins_in_turn_all_pass_when_redis_is_far_away,
    a_paused_node_under_deny_all_gets_nobody_blocked,
    a_reload_to_a_longer_period_keeps_the_wait_that_it_announced,
);

const DAILY: u32 = 30;
const BLOCKS: &str = "block = { after = '3/h', duration = '1h' }";
const ROUTES: &str = "
fallback = 'api'
policy.api = { rate = '2/h', key = 'ip', limit.daily = { rate = '30/day', key = 'all' } }
policy.open = { rate = '100000/s', key = 'ip', routes = '/open' }
policy.shut = { rate = '0/min', key = 'ip', routes = '/shut' }
";

/// Each round outlasts the time for which an instance repeats a denial without asking Redis.
fn keep_hanging_up(request: Get, policies: &Policies) {
    for _ in 0..3 {
        thread::sleep(Duration::from_millis(110));
        request.hang_up(policies, 40);
    }
}

/// Spends the daily budget from new addresses, and asserts that exactly `left` permits were there.
fn assert_daily_budget(left: u32, policies: &Policies, nodes: &[Server]) {
    let mut addresses = 1_000..;
    let mut is_admitted =
        || Get("/", addresses.next().unwrap()).status(policies).outcome == Admitted;
    for spent in 0..left {
        match nodes {
            [_] => assert!(is_admitted(), "only {spent} of {left} were left"),
            // Across nodes, a permit is held until the store has undone the charge.
            _ => eventually("the budget is back", || is_admitted().then_some(())),
        }
    }
    assert!(!is_admitted());
}

fn a_refused_address_that_hangs_up_leaves_the_daily_budget_alone(nodes: &[Server]) {
    let policies = instance(ROUTES, nodes);
    let outcomes = [(); 3].map(|()| Get("/", 1).status(&policies).outcome);
    assert_eq!(outcomes, [Admitted, Admitted, Rejected]);
    keep_hanging_up(Get("/", 1), &policies);
    assert_daily_budget(DAILY - 2, &policies, nodes);
}

fn a_blocked_address_that_hangs_up_leaves_the_daily_budget_alone(nodes: &[Server]) {
    let policies = instance(&format!("{BLOCKS}{ROUTES}"), nodes);
    Get("/shut", 1).hang_up(&policies, 3);
    eventually("rejections that nobody waited for start a block", || {
        (Get("/open", 1).status(&policies).outcome == Blocked).then_some(())
    });
    keep_hanging_up(Get("/", 1), &policies);
    assert_daily_budget(DAILY, &policies, nodes);
}

fn a_block_is_not_hidden_by_a_limit_with_a_longer_wait(nodes: &[Server]) {
    let file = format!("{BLOCKS}{ROUTES}");
    let (shared, alone) = (instance(&file, nodes), Policies::new(&config(&file)).unwrap());
    for policies in [shared, alone] {
        let outcomes = [(); 5].map(|()| Get("/shut", 1).status(&policies).outcome);
        assert_eq!(outcomes, [Rejected, Rejected, Blocked, Blocked, Blocked]);
    }
}

#[test]
fn one_server_decides_the_limits_and_the_block_in_one_script_run() {
    let Some(server) = Server::start() else { return };
    let nodes = [server];
    let policies = instance(&format!("{BLOCKS}{ROUTES}"), &nodes);
    for address in 1..=5 {
        assert_eq!(Get("/", address).status(&policies).outcome, Admitted);
    }
    assert_eq!(nodes[0].script_calls(), 5);
}

fn correct_logins_in_turn_all_pass_when_redis_is_far_away(nodes: &[Server]) {
    let delay = Duration::from_millis(30);
    let file = only_policy("rate = '5/15min'\nkey = 'ip'\ncount = 'failures'");
    let config = patient(&file, &relay::start(nodes, delay));
    let instances = [(); 2].map(|()| Policies::new(&config).unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for login in 0..20 {
        let start = Instant::now();
        let status = runtime.block_on(Get("/login", 1).send(&instances[login % 2]));
        assert!(status.is_some_and(|it| !it.decision.is_fallback()), "login {login}: {status:?}");
        assert!(start.elapsed() >= 2 * delay, "login {login} went round the relay");
    }
}

/// The timeout has room for one round trip, and a strike is a second.
#[test]
fn strikes_count_when_the_caller_cannot_wait_for_them() {
    let Some(server) = Server::start() else { return };
    let nodes = [server];
    let url = relay::start(&nodes, Duration::from_millis(100));
    let store = format!("store = {{ url = '{url}', timeout = '390ms', on_outage = 'admit-all' }}");
    let policies = Policies::new(&config(&format!("{BLOCKS}\n{store}{ROUTES}"))).unwrap();
    let nearby = instance(&format!("{BLOCKS}{ROUTES}"), &nodes);
    eventually("the address is blocked", || {
        Get("/shut", 1).status(&policies);
        (Get("/open", 1).status(&nearby).outcome == Blocked).then_some(())
    });
}

fn a_paused_node_under_deny_all_gets_nobody_blocked(nodes: &[Server]) {
    let (file, url) = (only_policy("rate = '1000/h'\nkey = 'ip'"), nodes[0].url());
    let store = format!("store = {{ url = '{url}', timeout = '250ms', on_outage = 'deny-all' }}");
    let policies = Policies::new(&config(&format!("{BLOCKS}\n{store}\n{file}"))).unwrap();
    // So many that some have their usage on the paused node, and their strikes and term on others.
    let callers = Vec::from_iter((1..=60).map(|address| Get("/", address)));
    let assert_all_admitted = || {
        for caller in &callers {
            let status = eventually("Redis answers", || {
                Some(caller.status(&policies)).filter(|status| !status.decision.is_fallback())
            });
            assert_eq!(status.outcome, Admitted);
        }
    };
    assert_all_admitted();

    let paused = &nodes[nodes.len() - 1];
    paused.pause();
    let outcomes = thread::scope(|scope| {
        let call = |caller: &Get| [(); 4].map(|()| caller.status(&policies).outcome);
        let threads = Vec::from_iter(callers.iter().map(|it| scope.spawn(move || call(it))));
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().unwrap()))
    });
    paused.resume();
    assert!(outcomes.contains(&Rejected) && !outcomes.contains(&Blocked), "{outcomes:?}");
    assert_all_admitted();
}

/// Redis expires keys by its own clock, so this takes real time.
fn a_reload_to_a_longer_period_keeps_the_wait_that_it_announced(nodes: &[Server]) {
    let file = |rate| only_policy(&format!("rate = '{rate}'\nkey = 'ip'"));
    let mut addresses = 1..;
    let (policies, caller, told) = eventually("the reload comes within the two seconds", || {
        let (policies, caller) = (instance(&file("2/2s"), nodes), Get("/", addresses.next()?));
        let start = Instant::now();
        assert_eq!([(); 2].map(|()| caller.status(&policies).outcome), [Admitted; 2]);
        policies.reload(&patient(&file("2/hour"), &nodes[0].url())).unwrap();
        let told = caller.status(&policies);
        (start.elapsed() < Duration::from_secs(2)).then_some((policies, caller, told))
    });
    let wait = told.decision.retry_after().unwrap().as_secs();
    assert!((HOUR - 3..=held_for(HOUR)).contains(&wait), "{wait}");

    thread::sleep(Duration::from_secs(4));
    let status = caller.status(&policies);
    assert_eq!((status.outcome, status.decision.is_fallback()), (Rejected, false));
}
