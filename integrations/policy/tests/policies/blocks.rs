//! Repeat offenders.

use std::net::Ipv4Addr;

use ratecore_policy::Outcome::{Admitted, Blocked, Rejected};

use crate::support::{App, call};

const FILE: &str = "
fallback = 'open'
exempt = '/health'
block = { after = '3/min', duration = '1h', memory = '2MiB' }
policy.open = { rate = '9/min', key = 'ip' }
policy.shut = { rate = '0/min', key = 'all', routes = '/shut' }
policy.tight = { rate = '1/10min', key = 'ip', routes = '/tight' }
";

fn blocked() -> App {
    let app = App::new(FILE);
    let outcomes = [(); 4].map(|()| app.outcome(&call("/tight")).unwrap());
    assert_eq!(outcomes, [Admitted, Rejected, Rejected, Blocked]);
    app
}

#[test]
fn a_block_covers_one_address_on_every_route_with_a_policy() {
    let app = blocked();
    assert_eq!(app.outcome(&call("/")), Some(Blocked));
    assert!(app.admits(&call("/health")));
    assert!(app.admits(&call("/").by("192.0.2.2")));
}

#[test]
fn neither_knocking_nor_a_reload_changes_when_it_ends() {
    let app = blocked();
    app.reload(FILE).unwrap();
    for left in (1..=3_600).rev() {
        assert_eq!(app.check(&call("/")).rejection().unwrap().retry_after_seconds(), Some(left));
        app.wait(1);
    }
    assert_eq!(app.drain(&call("/")), 9);
}

#[test]
fn it_can_be_lifted() {
    let app = blocked();
    app.policies.unblock("::ffff:192.0.2.1".parse().unwrap()).unwrap();
    assert!(app.admits(&call("/")));
}

#[test]
fn old_rejections_are_forgotten() {
    let app = App::new(FILE);
    for _ in 0..10 {
        assert_eq!(app.outcome(&call("/shut")), Some(Rejected));
        app.wait(30);
    }
}

#[test]
fn past_the_budget_old_blocks_hold_and_bystanders_pass() {
    let app = blocked();
    let by = |path, address| call(path).by(&Ipv4Addr::from_bits(address).to_string());
    for offender in (0..100_000).map(|address| by("/shut", address)) {
        assert!(!(0..3).any(|_| app.admits(&offender)));
    }
    assert_eq!(app.outcome(&call("/")), Some(Blocked));
    assert!((200_000..201_000).all(|address| app.admits(&by("/", address))));
}
