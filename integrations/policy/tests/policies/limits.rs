//! What a policy's limits admit.

use ratecore_policy::Outcome;

use crate::support::{App, PLENTY, api, call};

#[test]
fn each_algorithm_gives_permits_back_in_its_own_way() {
    for (algorithm, every_half_minute) in [
        ("'gcra'\nburst = 3", [3, 2, 2, 2]),
        ("'token-bucket'\nburst = 6", [6, 0, 4, 0]),
        ("'fixed-window'", [4, 0, 4, 0]),
        ("'sliding-window'\nsegments = 2", [4, 0, 4, 0]),
        ("'strict-window'\nsegments = 2", [4, 0, 0, 4]),
        ("'Sliding Log'", [4, 0, 4, 0]),
    ] {
        let app = App::new(&api(&format!("rate = '4/min'\nkey = 'ip'\nalgorithm = {algorithm}")));
        for expected in every_half_minute {
            assert_eq!(app.drain(&call("/")), expected, "{algorithm}");
            app.wait(30);
        }
    }
}

#[test]
fn an_aligned_day_turns_at_midnight() {
    let app =
        App::new(&api("rate = '2/day'\nkey = 'all'\nalgorithm = 'fixed-window'\nalign = 'utc'"));
    assert_eq!(app.drain(&call("/")), 2);
    app.wait(3_599);
    assert_eq!(app.drain(&call("/")), 0);
    app.wait(1);
    assert_eq!(app.drain(&call("/")), 2);
}

#[test]
fn every_limit_is_charged_or_none_is() {
    let app = App::new(&api("rate = '2/min'\nkey = 'ip+username'
        limit.per-ip = { rate = '5/min', key = 'ip' }"));
    let admitted = ["a", "b", "c", "d"].map(|name| app.drain(&call("/").with("username", name)));
    assert_eq!(admitted, [2, 2, 1, 0]);
}

#[test]
fn only_failures_lock_an_account_out() {
    let app = App::new(&api("rate = '3/h'\nkey = 'username'\ncount = 'failures'"));
    let login = call("/").with("username", "ada");
    for _ in 0..2 {
        assert!(app.check(&login).counts_failures());
    }
    for _ in 0..10 {
        let mut verdict = app.check(&login);
        assert!(verdict.rejection().is_none());
        verdict.succeeded();
        verdict.succeeded();
    }
    assert_eq!(app.drain(&login), 1);

    app.check(&login).succeeded();
    assert!(!app.admits(&call("/").with("username", "ADA").by("::1")));
    app.policies.reset("api", &[("username", "Ada")]).unwrap();
    assert_eq!(app.drain(&login), 3);
}

#[test]
fn success_gives_nothing_back_to_a_limit_on_requests() {
    let app = App::new(&api("rate = '2/min'\nkey = 'ip'
        limit.lockout = { rate = '9/h', key = 'ip', count = 'failures' }"));
    app.check(&call("/")).succeeded();
    assert_eq!(app.drain(&call("/")), 1);
}

#[test]
fn a_dry_run_admits_everything_and_shows_nothing() {
    let settings = "rate = '1/min'\nkey = 'ip'\n[block]\nafter = '1/h'\nduration = '1h'";
    for file in
        [format!("dry_run = true\n{}", api(settings)), api(&format!("dry_run = true\n{settings}"))]
    {
        let app = App::new(&file);
        assert_eq!(app.drain(&call("/")), PLENTY);
        assert_eq!(app.outcome(&call("/")), Some(Outcome::DryRun));
        assert_eq!(app.check(&call("/")).headers().count(), 0);
    }
}

#[test]
fn a_detour_through_a_dry_run_is_still_enforced() {
    let app = App::new(&api("rate = '2/min'\nkey = 'ip'
        [policy.trial]\nroutes = '/new/{*rest}'\nrate = '1/min'\nkey = 'ip'\ndry_run = true"));
    assert_eq!(app.drain(&call("/new/../old")), 2);
}

#[test]
fn a_challenge_comes_before_the_rejection() {
    let app = App::new(&api("rate = '3/min'\nkey = 'ip'\nchallenge_below = 2"));
    let challenges = [(); 4].map(|()| app.check(&call("/")).status().unwrap().needs_challenge);
    assert_eq!(challenges, [false, true, true, true]);
}

#[test]
fn a_flood_on_one_limit_does_not_starve_another() {
    let app = App::new(&api("rate = '2/min'\nkey = 'user'\nmemory = '1MiB'
        [policy.calm]\nroutes = '/calm'\nrate = '2/min'\nkey = 'user'\nmemory = '1MiB'"));
    let overflows = |path, user: u32| {
        let verdict = app.check(&call(path).with("user", &user.to_string()));
        verdict.status().unwrap().decision.is_overflow()
    };
    assert!((0..100_000).filter(|&user| overflows("/", user)).count() > 0);
    assert!(!(0..100).any(|user| overflows("/calm", user)));
}
