//! The servers do what other tests rely on them to do.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use ratecore_redis_servers::{Cluster, Server};
use redis::TypedCommands;

fn run_script(server: &Server) {
    let connection = &mut server.connection();
    let digest: String = redis::cmd("SCRIPT").arg(("LOAD", "return 1")).query(connection).unwrap();
    redis::cmd("EVALSHA").arg(digest).arg(0).exec(connection).unwrap();
}

#[test]
fn a_restart_keeps_the_port_and_password_but_no_data() {
    let Some(mut server) = Server::start_with(&["--requirepass", "secret"]) else { return };
    let url = server.url();
    server.connection().set("key", 1).unwrap();
    redis::cmd("SAVE").exec(&mut server.connection()).unwrap();
    run_script(&server);
    assert_eq!(server.script_calls(), 1);

    server.restart();
    assert_eq!(server.url(), url);
    assert_eq!(server.connection().get("key").unwrap(), None);
    assert_eq!(server.script_calls(), 0);
}

#[test]
fn a_paused_server_answers_only_once_resumed() {
    let Some(server) = Server::start() else { return };
    let mut connection = server.connection();
    connection.set_read_timeout(Some(Duration::from_millis(50))).unwrap();

    server.pause();
    assert!(connection.ping().unwrap_err().is_timeout());
    server.resume();
    server.connection().ping().unwrap();
}

#[test]
fn dropping_a_server_ends_it_even_when_paused() {
    let Some(server) = Server::start() else { return };
    let port = server.port();
    server.pause();
    drop(server);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn the_authority_vouches_for_a_tls_server() {
    let Some(server) = Server::start_tls() else { return };
    let handshake = Command::new("openssl")
        .args(["s_client", "-connect", &format!("127.0.0.1:{}", server.port())])
        .args(["-verify_return_error", "-verify_hostname", "localhost"])
        .arg("-CAfile")
        .arg(server.ca_file())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(handshake.status.success(), "{}", String::from_utf8_lossy(&handshake.stderr));
}

#[test]
fn a_cluster_counts_the_calls_to_its_living_nodes() {
    let Some(mut cluster) = Cluster::start(3, 1) else { return };
    cluster.nodes().iter().for_each(run_script);
    assert_eq!(cluster.script_calls(), 6);

    cluster.nodes_mut()[0].kill();
    assert_eq!(cluster.script_calls(), 5);
}
