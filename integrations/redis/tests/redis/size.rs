//! What a key costs the server in memory and in traffic.

use ratecore::{Rate, SlidingLog};
use ratecore_redis_servers::Server;
use redis::InfoDict;

use crate::support::{Limiter, algorithms, only_name, open, run, shared};

#[test]
fn a_key_with_one_admission_takes_under_250_bytes() {
    let Some(server) = Server::start() else { return };
    let store = open(&server.url());
    for (name, quota) in algorithms(Rate::per_day(1_000)) {
        let limiter: Limiter = store.limiter("api", quota);
        assert!(shared(limiter.check("alice")).is_allowed());
        let bytes: u64 = run(&server, &format!("MEMORY USAGE {}", only_name(&server)));
        assert!(bytes < 250, "{name}: {bytes}");
        run::<()>(&server, "FLUSHALL");
    }
}

#[test]
fn an_admission_does_not_carry_the_log_either_way() {
    let Some(server) = Server::start() else { return };
    let quota = SlidingLog::new(Rate::per_day(5_000)).unwrap().into();
    let limiter: Limiter = open(&server.url()).limiter("api", quota);
    let admit =
        |count| (0..count).for_each(|_| assert!(shared(limiter.check("alice")).is_allowed()));
    let traffic = || {
        let info: InfoDict = run(&server, "INFO stats");
        ["total_net_input_bytes", "total_net_output_bytes"].map(|it| info.get::<u64>(it).unwrap())
    };

    admit(500);
    let (log, before) = (run::<u64>(&server, &format!("STRLEN {}", only_name(&server))), traffic());
    admit(100);
    let [sent, received] = [0, 1].map(|way| (traffic()[way] - before[way]) / 100);
    assert!(log > 3_000 && sent < 500 && received < 250, "{log}, {sent}, {received}");
}
