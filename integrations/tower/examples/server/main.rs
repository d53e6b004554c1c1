//! Serves a policy file: 200 on any admitted path, and Prometheus text at `/metrics`.
//!
//! ```sh
//! cargo run --release -p ratecore-tower --example server -- \
//!     --config integrations/tower/examples/policies/saas.toml --listen 127.0.0.1:8080
//! ```

mod app;

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use axum::routing::get;
use clap::Parser;
use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore_tower::Policies;
use ratecore_tower::policy::{self, Config};
use tokio::net::TcpListener;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

/// How long open requests may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(5);

const DEMO_ONLY: &str = "For the demo only, identity is whatever the X-Demo-* headers say: X-Demo-Tenant, \
    X-Demo-User, X-Demo-Client, X-Demo-Username, X-Demo-Plan, or X-Demo-NAME for app:NAME. Anyone can \
    send those, so a real application takes identity from its own authentication. X-Demo-Status: 401 \
    makes a request fail, X-Demo-Cost gives its estimate and X-Demo-Real-Cost its real cost. /usage \
    shows the caller's standing, and /refused who is refused most.";

/// Serves a rate limit policy file. SIGHUP reloads it, and SIGTERM or Ctrl-C saves its state and stops.
#[derive(Clone, Parser)]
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
    /// Share usage with other instances through this Redis, such as `redis://127.0.0.1:6379`
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Print the limits in force, and stop
    #[arg(long)]
    check: bool,
}

impl Args {
    fn load(&self) -> Result<Config, policy::Error> {
        let mut config = Config::load(&self.config)?;
        if let Some(url) = &self.redis {
            config.store.get_or_insert_default().url = vec![url.clone()];
        }
        Ok(config)
    }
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
    let mut config = args.load()?;
    config.state.take_if(|_| args.check);
    let policies = Policies::new(&config)?;
    print!("{policies}");
    if args.check {
        return Ok(());
    }

    let watched = policies.clone();
    let scrape = async move || {
        let _ = spawn_blocking(move || watched.record_gauges()).await;
        metrics.render()
    };
    let app = app::build(policies.clone(), &args.attach)?.route("/metrics", get(scrape));

    #[cfg(unix)]
    reload_on_hangup(policies.clone(), args.clone())?;
    let listener = TcpListener::bind(args.listen)
        .await
        .map_err(|cause| format!("{}: {cause}", args.listen))?;
    let told_to_stop = told_to_stop()?;
    println!("\n{DEMO_ONLY}\n\nlistening on http://{}", listener.local_addr()?);

    let (stop, stopping) = oneshot::channel();
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());
    let server = server.with_graceful_shutdown(async { _ = stopping.await });
    let server = tokio::spawn(server.into_future());
    told_to_stop.await;
    let _ = stop.send(());
    let _ = tokio::time::timeout(GRACE, server).await;
    Ok(policies.save()?)
}

#[cfg(unix)]
fn told_to_stop() -> std::io::Result<impl Future> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn told_to_stop() -> std::io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}

#[cfg(unix)]
fn reload_on_hangup(policies: Policies, args: Args) -> std::io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // Reading and applying a large file takes too long for a thread that serves requests.
            let (policies, args) = (policies.clone(), args.clone());
            let reload = move || match args.load().and_then(|config| policies.reload(&config)) {
                Ok(()) => tracing::info!("reloaded"),
                Err(error) => tracing::error!("kept the old configuration: {error}"),
            };
            let _ = spawn_blocking(reload).await;
        }
    });
    Ok(())
}
