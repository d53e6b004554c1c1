//! The layer in axum's routers and on plain hyper.

use std::convert::Infallible;

use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use ratecore_tower::{Failed, Policies, Status};
use tower::ServiceBuilder;

use crate::harness::{Client, config, layer, listen, only_policy, serve};
use crate::{app, logs};

const FILE: &str = "
    fallback = 'general'
    exempt = '/health'
    policy.general = { rate = '5/min', key = 'ip' }
    policy.users = { rate = '2/min', key = 'ip', routes = '/api/users/{id}' }
    policy.export = { rate = '1/min', key = 'ip', routes = '/api/users/export' }
";

fn ok() -> MethodRouter {
    get(async || "ok")
}

#[tokio::test]
async fn plain_hyper_is_limited_across_connections() {
    let (listener, address) = listen().await;
    let layer = layer(FILE);
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = ServiceBuilder::new()
                .map_request(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    request
                })
                .layer(layer.clone())
                .service_fn(|_| async {
                    Ok::<_, Infallible>(Response::new(Full::<Bytes>::from("hello")))
                });
            let service = TowerToHyperService::new(service);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    let first = Client::new(address).call("/api/users/1").send().await;
    assert_eq!((first.body.as_str(), first.figures()), ("hello", Some([2, 1, 61])));
    assert_eq!(first.headers["content-length"], "5");
    let rejection = Client::new(address).call("/api/users/2").admits(1).await;
    assert_eq!(rejection.headers["content-length"], rejection.body.len().to_string());
}

#[tokio::test]
async fn routes_are_whole_paths_however_routers_nest() {
    let users = || Router::new().route("/users/{name}", ok());
    let anything = || Router::new().fallback(ok());
    for app in [
        Router::new().nest("/api", users()).layer(layer(FILE)),
        Router::new().nest("/api", users().layer(layer(FILE))),
        Router::new().nest("/api", users().route_layer(layer(FILE))),
        Router::new().nest("/api", anything()).layer(layer(FILE)),
        Router::new().nest("/api", anything().layer(layer(FILE))),
        Router::new().nest_service("/api", users()).layer(layer(FILE)),
        Router::new().nest_service("/api", users().layer(layer(FILE))),
        Router::new().nest_service("/api", anything().layer(layer(FILE))),
        Router::new().nest("/{version}", users().layer(layer(FILE))),
        Router::new().route("/api/{*rest}", ok()).layer(layer(FILE)),
    ] {
        let client = serve(app).await;
        client.call("/api/users/1").admits(2).await;
        client.call("/api/users/2").admits(0).await;
        client.call("/api/users/export").admits(1).await;
    }
}

#[tokio::test]
async fn the_matched_route_settles_an_ambiguous_path() {
    let app = Router::new().route("/api/users/{id}", ok()).route("/", ok()).layer(layer(FILE));
    let client = serve(app).await;
    client.call("/api/users/..").gets(200, 1).await;
    client.call("/api/users/..%2F..%2Fhealth").admits(1).await;
    client.call("/").admits(5).await;
}

#[tokio::test]
async fn a_path_that_the_router_lacks_is_still_counted() {
    let client = serve(Router::new().route("/", ok()).layer(layer(FILE))).await;
    client.call("/missing").gets(404, 5).await;
    client.call("/").admits(0).await;
}

#[tokio::test]
async fn stacked_layers_report_the_tighter_limit() {
    for (inner, outer) in [("users", "general"), ("general", "users")] {
        let layer = layer(FILE);
        let [inner, outer] = [inner, outer].map(|name| layer.for_policy(name).unwrap());
        let call = serve(Router::new().route("/", ok()).layer(inner).layer(outer)).await.call("/");
        assert_eq!(call.send().await.figures(), Some([2, 1, 61]));
        assert_eq!(call.admits(1).await.figures(), Some([2, 0, 61]));
    }
}

#[test]
fn a_bad_attachment_is_an_error_that_names_it() {
    let policies = Policies::new(&config(FILE)).unwrap();
    let rows: [(&[&str], &str); 4] = [
        (&["/a=missing"], "missing"),
        (&["/=users"], "/=users"),
        (&["/a}=users"], "/a}"),
        (&["/a=users", "/a/=export"], "twice"),
    ];
    for (attachments, named) in rows {
        let error = app::build(policies.clone(), attachments).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_missing_peer_is_an_error_that_says_how_to_supply_it() {
    let (listener, address) = listen().await;
    let app = Router::new().route("/", ok()).layer(layer(FILE));
    tokio::spawn(axum::serve(listener, app).into_future());
    let reply = Client::new(address).call("/").send().await;
    assert_eq!(reply.status, 500);
    for text in [reply.body, logs::take()] {
        assert!(text.contains("into_make_service_with_connect_info"), "{text}");
    }
}

#[tokio::test]
async fn a_custom_rejection_keeps_the_rate_limit_headers() {
    for (chosen, sent) in [(200, 429), (503, 503)] {
        let layer = layer(FILE).on_rejection(move |rejection| {
            let body = format!("{} is spent", rejection.status().policy.as_str());
            Response::builder().status(chosen).header("x-own", "yes").body(body.into()).unwrap()
        });
        let app = Router::new().route("/", ok()).layer(layer.for_policy("export").unwrap());
        let call = serve(app).await.call("/");
        call.gets(200, 1).await;
        let reply = call.send().await;
        assert_eq!((reply.status, reply.body.as_str()), (sent, "export is spent"));
        assert_eq!((reply.figures(), reply.retry_after()), (Some([1, 0, 61]), Some(61)));
        assert_eq!(reply.headers["x-own"], "yes");
    }
}

#[tokio::test]
async fn a_handler_sees_the_status_where_a_limit_applied() {
    let describe = async |status: Option<Extension<Status>>| match status {
        Some(status) => format!("{}: {}", status.policy.as_str(), status.decision.remaining()),
        None => "unlimited".into(),
    };
    let client = serve(Router::new().fallback(describe).layer(layer(FILE))).await;
    for (path, body) in
        [("/", "general: 4"), ("/api/users/1", "users: 1"), ("/health", "unlimited")]
    {
        assert_eq!(client.call(path).send().await.body, body);
    }
}

#[tokio::test]
async fn a_handler_can_say_whether_a_request_failed() {
    let app = Router::new()
        .route("/outage", get(async || (StatusCode::BAD_GATEWAY, Extension(Failed(false)))))
        .route("/form", get(async || Extension(Failed(true))))
        .layer(layer(&only_policy("rate = '2/min'\nkey = 'ip'\ncount = 'failures'")));
    let client = serve(app).await;
    client.call("/outage").gets(502, 5).await;
    client.call("/form").admits(2).await;
}
