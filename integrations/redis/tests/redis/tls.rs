//! `rediss://` with a private certificate authority.

use std::fs;

use ratecore_redis::Builder;
use ratecore_redis_servers::{Cluster, Server, unused_url};

use crate::errors::assert_bad_setting;
use crate::support::{Limiter, alone, assert_written_back, patient, permits, shared};

#[test]
fn a_private_authority_is_trusted_also_after_a_restart() {
    let Some(mut server) = Server::start_tls() else { return };
    let limiter: Limiter = trusting(&server, &server).open().unwrap().limiter("api", permits(5));
    assert_eq!(shared(limiter.check("alice")).remaining(), 4);

    server.kill();
    assert!(alone(limiter.check("alice")).is_allowed());
    server.restart();
    // The server has lost the first permit. The second is written back.
    assert_written_back(&limiter, "alice", 4);
}

#[test]
fn a_cluster_may_announce_addresses_that_its_certificate_lacks() {
    let Some(cluster) = Cluster::start_tls(2) else { return };
    let first = &cluster.nodes()[0];
    let limiter: Limiter = trusting(first, first).open().unwrap().limiter("api", permits(5));
    (0..20).for_each(|key| assert_eq!(shared(limiter.check(&key.to_string())).remaining(), 4));
    assert!(cluster.nodes().iter().all(|node| !node.keys().is_empty()));
}

#[test]
fn a_certificate_must_be_for_the_host_in_the_url() {
    let Some(server) = Server::start_tls() else { return };
    let by_address = patient(&server.url().replace("localhost", "127.0.0.1"));
    let authority = fs::read(server.ca_file()).unwrap();
    assert_bad_setting(by_address.root_certificates(authority), "certificate");
}

#[test]
fn the_program_is_left_to_choose_its_own_provider() {
    let Some(server) = Server::start_tls() else { return };
    trusting(&server, &server).open().unwrap();
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

#[test]
fn a_certificate_from_another_authority_is_an_error() {
    let Some((server, other)) = Server::start_tls().zip(Server::start_tls()) else { return };
    assert_bad_setting(trusting(&server, &other), "certificate");
    assert_bad_setting(patient(&server.url()), "certificate");
}

#[test]
fn root_certificates_must_include_one() {
    let url = unused_url().replace("redis:", "rediss:");
    let garbled = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for pem in ["", "ca.pem", garbled] {
        assert_bad_setting(patient(&url).root_certificates(pem.into()), "root certificates");
    }
}

fn trusting(server: &Server, authority: &Server) -> Builder {
    patient(&server.url()).root_certificates(fs::read(authority.ca_file()).unwrap())
}
