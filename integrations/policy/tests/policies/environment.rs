//! Rates from environment variables.

use ratecore_policy::{Config, Error};

use crate::support::{App, api, assert_mentions, call};

fn start(settings: &str, variables: &[(&str, &str)]) -> Result<App, Error> {
    App::start(&api(settings).parse::<Config>()?.with_environment(variables.iter().copied())?)
}

const LIMIT: &str = "limit.per-ip = { rate = '1/min', key = 'ip', env = 'THROTTLE' }";
const AUTOMATIC: &str = "RATECORE_RATE_API_PER_IP";

#[test]
fn the_named_variable_comes_first_then_the_automatic_one() {
    for (named, automatic, expected) in [("2/min", "3/min", 2), ("", "'3/min'", 3), (" ", "", 1)] {
        let variables = [("THROTTLE", named), (AUTOMATIC, automatic), ("OTHER", "x")];
        assert_eq!(start(LIMIT, &variables).unwrap().drain(&call("/")), expected);
    }
}

#[test]
fn the_table_says_where_a_rate_came_from() {
    let app = start("rate = '1/min'\nkey = 'ip'", &[("RATECORE_RATE_API", "7/min")]).unwrap();
    assert_mentions(app.table(), &["7/min", "rate from RATECORE_RATE_API"]);
}

#[test]
fn a_bad_variable_is_named_with_the_cause() {
    let twins = format!("{LIMIT}\nlimit.per_ip = {{ rate = '1/s', key = 'ip' }}");
    for (settings, variable, value, cause) in [
        (LIMIT, "THROTTLE", "fast", "fast"),
        (LIMIT, "RATECORE_RATE_APJ", "1/s", AUTOMATIC),
        (&twins, AUTOMATIC, "1/s", "another limit"),
    ] {
        assert_mentions(start(settings, &[(variable, value)]).err().unwrap(), &[variable, cause]);
    }
}
