//! `rediss://` with a private certificate authority.

use std::fs;

use ratecore_redis::Builder;
use ratecore_redis_servers::{Server, unused_url};

use crate::errors::assert_bad_setting;
use crate::support::{Limiter, alone, patient, permits, shared, standing_once_back};

#[test]
fn a_private_authority_is_trusted_also_after_a_restart() {
    let Some(mut server) = Server::start_tls() else { return };
    let limiter: Limiter = trusting(&server, &server).open().unwrap().limiter("api", permits(5));
    assert_eq!(shared(limiter.check("alice")).remaining(), 4);

    server.kill();
    assert!(alone(limiter.check("alice")).is_allowed());
    server.restart();
    assert_eq!(standing_once_back(&limiter, "alice").remaining(), 5);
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
