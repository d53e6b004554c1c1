//! The layer on a tonic server, called by a tonic client.

use std::net::SocketAddr;

use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tonic_health::server::health_reporter;
use tower::Layer;

use crate::harness::{layer, listen, only_policy};

const SERVED: &str = "";

async fn check(
    address: SocketAddr,
    service: &str,
) -> Result<Response<HealthCheckResponse>, Status> {
    let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect().await;
    HealthClient::new(channel.unwrap()).check(HealthCheckRequest { service: service.into() }).await
}

async fn serve(toml: &str) -> SocketAddr {
    let (listener, address) = listen().await;
    // A gRPC client could not read this, so it must go unused.
    let layer = layer(toml).on_rejection(|_| http::Response::new("for browsers".into()));
    let server = Server::builder().layer(layer).add_service(health_reporter().1);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    address
}

async fn pushback(address: SocketAddr) -> String {
    let status = check(address, SERVED).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::ResourceExhausted, "rate limit exceeded"));
    status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap().into()
}

#[tokio::test]
async fn a_method_is_limited_by_its_route() {
    let file =
        "policy.check = { rate = '2/min', key = 'ip', routes = '/grpc.health.v1.Health/Check' }";
    let address = serve(file).await;
    for remaining in ["1", "0"] {
        let response = check(address, SERVED).await.unwrap();
        assert_eq!(response.metadata().get("x-ratelimit-remaining").unwrap(), remaining);
    }
    assert_eq!(pushback(address).await, "61000");
}

#[tokio::test]
async fn a_zero_quota_tells_the_client_not_to_retry() {
    assert_eq!(pushback(serve(&only_policy("rate = '0/min'\nkey = 'ip'")).await).await, "-1");
}

#[tokio::test]
async fn an_error_status_counts_as_a_failure() {
    let address = serve(&only_policy("rate = '1/min'\nkey = 'ip'\ncount = 'failures'")).await;
    for _ in 0..3 {
        check(address, SERVED).await.unwrap();
    }
    assert_eq!(check(address, "unknown").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(pushback(address).await, "61000");
}

#[tokio::test]
async fn one_service_can_have_a_policy_of_its_own() {
    let (listener, address) = listen().await;
    let layer = layer("policy.health = { rate = '1/min', key = 'ip' }").for_policy("health");
    let server = Server::builder().add_service(layer.unwrap().layer(health_reporter().1));
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    check(address, SERVED).await.unwrap();
    assert_eq!(pushback(address).await, "61000");
}
