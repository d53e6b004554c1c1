//! Serves a policy file: 200 on any admitted path, and Prometheus text at `/metrics`.
//!
//! ```sh
//! cargo run --release -p ratecore-tower --example server -- \
//!     --config integrations/tower/examples/policies/saas.toml --listen 127.0.0.1:8080
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Extension, Router, middleware};
use clap::Parser;
use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore_tower::{Identity, Policies, RateLimitLayer, Status};
use tokio::net::TcpListener;

const DEMO_ONLY: &str = "For the demo only, identity is whatever the X-Demo-* headers say: X-Demo-Tenant, \
    X-Demo-User, X-Demo-Client, X-Demo-Username, X-Demo-Plan, or X-Demo-NAME for app:NAME. Anyone can \
    send those, so a real application takes identity from its own authentication. X-Demo-Status: 401 \
    makes a request fail.";

/// Serves a rate limit policy file. SIGHUP reloads it.
#[derive(Parser)]
#[command(after_help = DEMO_ONLY)]
struct Args {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Serve everything under PREFIX with POLICY, as an application does in code
    #[arg(long, value_name = "PREFIX=POLICY")]
    attach: Vec<String>,
    /// Print the limits in force, and stop
    #[arg(long)]
    check: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Args::parse()).await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(args: Args) -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let policies = Policies::load(&args.config)?;
    print!("{policies}");
    if args.check {
        return Ok(());
    }

    let layer = RateLimitLayer::new(policies.clone());
    let mut app = Router::new().fallback(answer).layer(layer.clone());
    for attachment in &args.attach {
        let is_prefix = |prefix: &str| {
            prefix.len() > 1 && prefix.starts_with('/') && !prefix.contains(['{', '*', ':'])
        };
        let parts = attachment.split_once('=').filter(|(prefix, _)| is_prefix(prefix));
        let (prefix, policy) =
            parts.ok_or_else(|| format!("--attach {attachment:?} is not like /internal=POLICY"))?;
        app = app
            .nest_service(prefix, Router::new().fallback(answer).layer(layer.for_policy(policy)?));
    }
    let app = app
        .layer(middleware::map_request(identify))
        .route("/metrics", get(async move || metrics.render()));

    #[cfg(unix)]
    reload_on_hangup(policies, args.config)?;
    let listener = TcpListener::bind(args.listen)
        .await
        .map_err(|cause| format!("{}: {cause}", args.listen))?;
    println!("\n{DEMO_ONLY}\n\nlistening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

async fn identify(mut request: Request) -> Request {
    let mut identity = Identity::default();
    for (name, value) in request.headers() {
        if let Some(attribute) = name.as_str().strip_prefix("x-demo-") {
            identity =
                identity.with(attribute.to_owned(), String::from_utf8_lossy(value.as_bytes()));
        }
    }
    request.extensions_mut().insert(identity);
    request
}

async fn answer(
    status: Option<Extension<Status>>,
    headers: HeaderMap,
) -> (StatusCode, &'static str) {
    let asked =
        headers.get("x-demo-status").and_then(|code| StatusCode::from_bytes(code.as_bytes()).ok());
    let needs_challenge = status.is_some_and(|status| status.needs_challenge);
    (
        asked.unwrap_or(StatusCode::OK),
        if needs_challenge { "ok, after a CAPTCHA\n" } else { "ok\n" },
    )
}

#[cfg(unix)]
fn reload_on_hangup(policies: Policies, path: PathBuf) -> std::io::Result<()> {
    use ratecore_tower::policy::Config;
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            match Config::load(&path).and_then(|config| policies.reload(&config)) {
                Ok(()) => tracing::info!("reloaded\n{policies}"),
                Err(error) => tracing::error!("kept the old configuration: {error}"),
            }
        }
    });
    Ok(())
}
