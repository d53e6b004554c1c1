//! What is wrong with the settings is said when the store is opened, and never with the password.

use std::time::Duration;

use ratecore_redis::{Builder, Error};
use ratecore_redis_servers::{Cluster, Server, unused_url};

use crate::support::log::Log;
use crate::support::{
    Limiter, alone, assert_written_back, open, patient, permits, run, shared, until,
};

pub(crate) const PASSWORD: &str = "hunter2";
/// As in the guide.
const RIGHTS: &str =
    "~ratecore:* +eval +evalsha +time +mget +set +del +select +cluster|slots +asking";

#[test]
fn a_malformed_url_is_shown_the_form_that_works() {
    let address = unused_url().replace("redis://", "");
    for url in [
        String::new(),
        address.clone(),
        format!("http://:{PASSWORD}@{address}"),
        format!("redis://:{PASSWORD}@"),
        format!("redis://:{PASSWORD}@{address}99999"),
        format!("redis://:{PASSWORD}@{address}/first"),
        format!("redis://:{PASSWORD}@{address}/-1"),
        format!("redis://:{PASSWORD}/@{address}"),
        // Unescaped, these make the user and the start of the password pass for a host and port.
        format!("redis://{address}#{PASSWORD}@{address}"),
        format!("redis://{address}?{PASSWORD}@{address}"),
        format!("redis://{address}/?{PASSWORD}@{address}"),
    ] {
        assert_bad_setting(patient(&url), "redis://[[user]:password@]host");
        assert_bad_setting(patient(&unused_url()).other_node(&url), "a URL is like");
    }
}

#[test]
fn a_prefix_is_not_empty_and_has_no_braces() {
    for prefix in ["", "{shop}", "shop}"] {
        assert_bad_setting(patient(&unused_url()).prefix(prefix), "is no prefix");
    }
}

#[test]
fn a_timeout_is_a_millisecond_to_a_minute() {
    let with = |timeout| patient(&unused_url()).timeout(timeout);
    for timeout in [Duration::ZERO, Duration::from_secs(61), Duration::MAX] {
        assert_bad_setting(with(timeout), "1 ms to a minute");
    }
    for timeout in [Duration::from_millis(1), Duration::from_secs(60)] {
        with(timeout).open().unwrap();
    }
}

#[test]
fn root_certificates_need_a_tls_url() {
    assert_bad_setting(patient(&unused_url()).root_certificates(Vec::new()), "rediss://");
}

#[cfg(not(feature = "tls"))]
#[test]
fn a_tls_url_needs_the_feature() {
    assert_bad_setting(patient(&unused_url().replace("redis:", "rediss:")), "`tls` feature");
}

#[test]
fn the_right_password_is_accepted_and_never_shown() {
    let Some(server) = Server::start_with(&["--requirepass", "hunter2/#?"]) else { return };
    let builder = patient(&url_as(&server, ":hunter2%2F%23%3F"));
    let store = builder.clone().open().unwrap();
    let limiter: Limiter = store.limiter("api", permits(5));
    assert!(shared(limiter.check("alice")).is_allowed());

    let shown = format!("{builder:?} {store:?} {limiter:?} {:?}", limiter.request("alice", 1));
    assert!(!shown.contains(PASSWORD), "{shown}");
}

#[test]
fn a_wrong_or_missing_password_is_refused() {
    let Some(server) = Server::start_with(&["--requirepass", "another"]) else { return };
    assert_refused(&server.url(), "auth");
    assert_refused(&url_as(&server, &format!(":{PASSWORD}")), "password");
    assert_refused(&url_as(&server, &format!("nobody:{PASSWORD}")), "password");
    assert_refused(&format!("{}/1", server.url()), "auth");
}

#[test]
fn a_user_without_scripting_is_refused() {
    let Some(server) = Server::start() else { return };
    run::<()>(&server, &format!("ACL SETUSER app on >{PASSWORD} ~* +@all -@scripting"));
    assert_refused(&url_as(&server, &format!("app:{PASSWORD}")), "permission");
}

/// Rights may differ from limit to limit, so opening the store cannot tell.
#[test]
fn a_limit_whose_keys_are_forbidden_falls_back_and_says_why() {
    let log = Log::capture();
    let Some(server) = Server::start() else { return };
    run::<()>(&server, &format!("ACL SETUSER app on >{PASSWORD} ~ratecore:v1:api:* +@all"));
    let store = open(&url_as(&server, &format!("app:{PASSWORD}")));
    let [api, forbidden]: [Limiter; 2] =
        ["api", "forbidden"].map(|it| store.limiter(it, permits(5)));

    assert!(alone(forbidden.check("alice")).is_allowed());
    assert_eq!(log.lines_with(&["forbidden", "permission"]), 1);
    assert!(shared(api.check("alice")).is_allowed());
}

#[test]
fn a_user_needs_only_a_few_commands_on_the_prefix() {
    let Some(server) = Server::start() else { return };
    run::<()>(&server, &format!("ACL SETUSER app on >{PASSWORD} {RIGHTS}"));
    let store = open(&format!("{}/1", url_as(&server, &format!("app:{PASSWORD}"))));
    let limiter: Limiter = store.limiter("api", permits(5));
    assert_eq!(shared(limiter.check("alice")).remaining(), 4);
    assert_eq!(run::<Vec<redis::Value>>(&server, "ACL LOG"), []);
}

#[test]
fn the_same_rights_do_for_a_cluster() {
    let Some(cluster) = Cluster::start(2, 0) else { return };
    for node in cluster.nodes() {
        run::<()>(node, &format!("ACL SETUSER app on >{PASSWORD} {RIGHTS}"));
    }
    let store = open(&url_as(&cluster.nodes()[0], &format!("app:{PASSWORD}")));
    let limiter: Limiter = store.limiter("api", permits(5));
    (0..20).for_each(|key| assert_eq!(shared(limiter.check(&key.to_string())).remaining(), 4));
    for node in cluster.nodes() {
        assert_eq!(run::<Vec<redis::Value>>(node, "ACL LOG"), []);
        run::<()>(node, "ACL SETUSER app -mget");
    }
    assert_refused(&url_as(&cluster.nodes()[0], &format!("app:{PASSWORD}")), "+mget");
}

#[test]
fn a_user_without_a_command_that_the_script_needs_is_refused() {
    let Some(server) = Server::start() else { return };
    for command in ["time", "mget", "set"] {
        run::<()>(&server, &format!("ACL SETUSER app on >{PASSWORD} {RIGHTS} -{command}"));
        assert_refused(&url_as(&server, &format!("app:{PASSWORD}")), "the script needs");
    }
}

#[test]
fn a_replica_is_no_store() {
    let Some(server) = Server::start() else { return };
    let nobody = unused_url().replace("redis://", "").replace(':', " ");
    run::<()>(&server, &format!("REPLICAOF {nobody}"));
    assert_bad_setting(patient(&server.url()), "is a replica");
    run::<()>(&server, "CONFIG SET replica-serve-stale-data no");
    assert_bad_setting(patient(&server.url()), "is a replica");
}

#[test]
fn a_database_that_does_not_exist_is_refused() {
    let Some(server) = Server::start() else { return };
    assert_refused(&format!("{}/99", server.url()), "database");
}

#[test]
fn a_password_that_stops_working_is_an_outage_and_is_not_logged() {
    let log = Log::capture();
    let Some(server) = Server::start() else { return };
    run::<()>(&server, &format!("ACL SETUSER app on >{PASSWORD} ~* +@all"));
    let store = open(&url_as(&server, &format!("app:{PASSWORD}")));
    let limiter: Limiter = store.limiter("api", permits(5));

    run::<()>(&server, "ACL SETUSER app off");
    run::<()>(&server, "CLIENT KILL USER app");
    assert!(alone(limiter.check("alice")).is_allowed());
    let address = format!(":{}:", server.port());
    until("it is logged", || log.lines_with(&["refused", &address]) != 0);
    assert_eq!(log.lines_with(&[PASSWORD]), 0);

    run::<()>(&server, "ACL SETUSER app on");
    assert_written_back(&limiter, "alice", 4);
}

fn url_as(server: &Server, credentials: &str) -> String {
    server.url().replace("://", &format!("://{credentials}@"))
}

#[track_caller]
pub(crate) fn assert_bad_setting(builder: Builder, cause: &str) {
    let error = failure(builder, cause);
    assert!(matches!(error, Error::Setting(_)), "{error}");
}

#[track_caller]
pub(crate) fn assert_refused(url: &str, cause: &str) {
    let error = failure(patient(url), cause);
    assert!(matches!(error, Error::Refused(_)), "{error}");
}

#[track_caller]
fn failure(builder: Builder, cause: &str) -> Error {
    let error = builder.open().expect_err(cause);
    let shown = format!("{error} {error:?}");
    assert!(shown.to_lowercase().contains(&cause.to_lowercase()), "{error}");
    assert!(!shown.contains(PASSWORD), "{error}");
    error
}
