//! Switching configuration while requests go on.

use std::thread;

use crate::support::{App, api, assert_mentions, call};

const LIMIT: &str = "rate = '3/min'\nkey = ['user', 'ip']";

#[test]
fn a_limit_that_keeps_its_name_keeps_its_usage() {
    for (settings, left) in [
        (LIMIT, 1),
        ("rate = '5/min'\nkey = 'ip'", 3),
        ("rate = '1/min'\nkey = 'ip'", 0),
        ("rate = '5/min'\nkey = 'ip'\nalgorithm = 'fixed-window'", 3),
        ("rate = '5/min'\nkey = 'ip'\nalgorithm = 'gcra'\nburst = 5", 3),
        ("limit.renamed = { rate = '3/min', key = 'ip' }", 3),
    ] {
        let app = App::new(&api(LIMIT));
        assert!(app.admits(&call("/")) && app.admits(&call("/")));
        app.reload(&api(settings)).unwrap();
        assert_eq!(app.drain(&call("/")), left, "{settings}");
    }
}

#[test]
fn a_bad_reload_changes_nothing() {
    let inner = "[policy.inner]\nrate = '1/s'\nkey = 'ip'";
    let bad_override = format!("{inner}\n[[override]]\nlimit = 'x'\nkey = {{}}\nrate = '1/s'");
    for (rest, cause) in [
        ("[", "line 5"),
        ("", "attached in code"),
        (&format!("memory = '1KiB'\n{inner}"), "too small"),
        (&bad_override, "no limit"),
    ] {
        let app = App::new(&api(&format!("{LIMIT}\n{inner}")));
        app.policies.attach("inner").unwrap();
        let table = app.table();
        assert!(app.admits(&call("/")));
        let error = app.reload(&api(&format!("rate = '50/min'\nkey = 'ip'\n{rest}"))).unwrap_err();
        assert_mentions(error, &[cause]);
        assert_eq!((app.drain(&call("/")), app.table()), (2, table));
    }
}

#[test]
fn the_count_is_exact_while_reloads_go_on() {
    let file = api("rate = '900/min'\nkey = 'ip'");
    let app = App::new(&file);
    thread::scope(|scope| {
        let admitted = || (0..2_000).filter(|_| app.admits(&call("/"))).count();
        let callers = [(); 2].map(|()| scope.spawn(admitted));
        while !callers.iter().all(|caller| caller.is_finished()) {
            app.reload(&file).unwrap();
        }
        assert_eq!(callers.map(|caller| caller.join().unwrap()).iter().sum::<usize>(), 900);
    });
}
