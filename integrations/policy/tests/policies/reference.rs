//! The reference page's examples, the printed table, and a configuration built in code.

use ratecore_policy::config::{Config, Limit, Policy};

use crate::support::{App, api, call};

fn examples() -> impl Iterator<Item = &'static str> {
    let blocks = include_str!("../../../../docs/policies.md").split("```toml").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0)
}

#[test]
fn every_example_loads() {
    assert!(examples().map(App::new).count() >= 5);
}

#[test]
fn code_builds_the_same_configuration() {
    let key = vec!["user".into(), "ip".into()];
    let limit = Limit { rate: "3/min".parse().ok(), key, ..Limit::default() };
    let config = Config {
        fallback: Some("global".into()),
        policies: [("global".into(), Policy { limit, ..Policy::default() })].into(),
        ..Config::default()
    };
    let (code, file) = (App::start(&config).unwrap(), App::new(examples().next().unwrap()));
    assert_eq!(code.table(), file.table());
    assert_eq!([code, file].map(|app| app.drain(&call("/"))), [3, 3]);
}

#[test]
fn the_table_shows_what_is_in_force_but_no_secret() {
    let file = api("routes = '/in/{token}'\nrate = '3/min'\nkey = 'path:token'
        limit.b = { rate = '9/s', key = 'all', unless = { 'header:pass' = 'secret', plan = 'a|b' } }
        [[override]]\nlimit = 'api'\nkey = { 'path:token' = 'secret' }\nrate = 'unlimited'");
    let table = App::new(&format!("exempt = '/a'\n{file}")).table();
    let expected = r"
| Limit    | Routes                  | Quota                            | Key                 | Notes                                            |
| -------- | ----------------------- | -------------------------------- | ------------------- | ------------------------------------------------ |
| api      | /in/{token}, all others | 3/min strict-window, 60 segments | path:token, else ip |                                                  |
| api.b    | the same                | 9/s strict-window, 60 segments   | all                 | unless header:pass is as listed and plan is a\|b |
| api      |                         | unlimited                        | one path:token      | override                                         |
| (exempt) | /a                      | unlimited                        |                     |                                                  |
";
    assert_eq!(table, expected.trim_start());
}
