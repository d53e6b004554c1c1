//! A decision for a known caller allocates nothing.

use crate::support::{App, call};

const FILE: &str = "
fallback = 'other'
exempt = '/api/health'
client_ip.trusted_proxies = '192.0.2.1'
response = { body = 'problem', reset = 'unix' }
block = { after = '900/min', duration = '1s' }
policy.other = { rate = '3/min', key = ['tenant+user', 'ip'], when = { plan = 'pro' } }
policy.api = { rate = '3/min', key = 'header:user-agent', routes = ['/api/{*rest}', '/{a}/{b}/x'] }
policy.deep = { rate = '3/min', key = 'path:d', routes = ['/{a}/{b}/{c}/{d}', '/api/{b}/{c}/{d}/y'] }
[policy.login]
routes = ['POST /api/login', '/api/{version}/login']
rate = '3/min'
key = 'ip+username'
limit.lockout = { rate = '9/min', key = 'username', count = 'failures' }
";

#[test]
fn admitted_and_denied() {
    let long = "a long name ".repeat(20);
    for line in [
        "/",
        "POST /api/login",
        "/api/v1/login",
        "/api/1/2/3",
        "/api/1/2/3/4/5",
        "POST //API/%6Cogin/",
        "POST /Api/x/%2e%2e\\v1%2Flogin//",
    ] {
        let app = App::new(FILE);
        let request = call(line)
            .with("tenant", &long)
            .with("user", "7")
            .with("username", "Straße")
            .with("plan", "pro")
            .with_header("user-agent", "curl")
            .with_header("x-forwarded-for", "2001:db8::1");
        // Twice, so that each history has grown to the size that it needs.
        for _ in 0..2 {
            (0..10).for_each(|_| drop(app.check(&request)));
            app.wait(60);
        }
        let mut admitted = 0;
        let allocations = allocation_counter::measure(|| {
            for _ in 0..10 {
                let mut verdict = app.check(&request);
                assert!(verdict.headers().count() >= 3);
                admitted += usize::from(verdict.rejection().is_none());
                verdict.succeeded();
            }
        });
        assert_eq!((admitted, allocations.count_total), (3, 0), "{line}");
    }
}
