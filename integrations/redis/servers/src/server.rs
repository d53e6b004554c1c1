//! A single server, which a test can kill, pause and restart.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redis::{Client, Connection};
use tempfile::TempDir;

use crate::port::{self, Ports};
use crate::process::{Exit, Process};
use crate::tls::Certificates;
use crate::{program, wait};

/// How many times to try for a port that another process may take first.
const ATTEMPTS: usize = 10;

/// A server on loopback, killed on drop.
#[derive(Debug)]
pub struct Server {
    /// `None` once killed. It comes first so that it is dropped before the files that it uses.
    process: Option<Process>,
    program: PathBuf,
    args: Vec<String>,
    ports: Ports,
    certificates: Option<Arc<Certificates>>,
    /// Holds a cluster node's or a sentinel's identity, which unlike its data outlives a restart.
    _identity: Option<TempDir>,
}

impl Server {
    /// Starts a server, or returns `None` if none is [installed](crate).
    pub fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with more command line arguments, such as `["--requirepass", "secret"]`.
    pub fn start_with(args: &[&str]) -> Option<Self> {
        let server = Self::launch(&program::server()?, args, Ports::plain);
        Some(server.unwrap_or_else(|exit| exit.panic()))
    }

    /// Starts a server whose [`url`](Self::url) needs TLS, but no client certificate.
    ///
    /// It also returns `None` if `openssl` is missing or the server was built without TLS.
    pub fn start_tls() -> Option<Self> {
        let program = program::server()?;
        let certificates = Certificates::issue(&program::openssl()?);
        match Self::launch(&program, &certificates.args(), Ports::with_tls) {
            Ok(server) => Some(Self { certificates: Some(Arc::new(certificates)), ..server }),
            Err(exit) if exit.lacks_tls() => program::skip("the server was built without TLS"),
            Err(exit) => exit.panic(),
        }
    }

    /// Starts a sentinel that knows `primary` as `name`, and needs no other's vote to replace it.
    pub fn start_sentinel(name: &str, primary: &Self) -> Option<Self> {
        let identity = TempDir::new().expect("cannot create a directory for the sentinel");
        let file = identity.path().join("sentinel.conf").display().to_string();
        let config = format!(
            "sentinel monitor {name} {} {} 1\nsentinel failover-timeout {name} 3000\n",
            port::HOST,
            primary.port(),
        );
        fs::write(&file, config).expect("cannot configure the sentinel");
        let sentinel = Self::start_with(&[&file, "--sentinel"])?;
        Some(Self { _identity: Some(identity), ..sentinel })
    }

    /// Starts a cluster node that has no slots and knows no others, unless it lacks the TLS asked for.
    pub(crate) fn start_node(
        program: &Path,
        args: &[&str],
        certificates: Option<Arc<Certificates>>,
    ) -> Option<Self> {
        let identity = TempDir::new().expect("cannot create a directory for the node");
        let file = identity.path().join("nodes.conf").display().to_string();
        let args = [&["--cluster-enabled", "yes", "--cluster-config-file", &file], args].concat();
        let mut args = Vec::from_iter(args.into_iter().map(String::from));
        if let Some(certificates) = &certificates {
            args.extend(certificates.args());
            args.extend(["--tls-cluster".into(), "yes".into()]);
        }
        let has_tls = certificates.is_some();
        match Self::launch(program, &args, || Ports {
            tls: has_tls.then(port::free),
            ..Ports::with_bus()
        }) {
            Ok(node) => Some(Self { _identity: Some(identity), certificates, ..node }),
            Err(exit) if has_tls && exit.lacks_tls() => {
                program::skip("the server was built without TLS")
            }
            Err(exit) => exit.panic(),
        }
    }

    fn launch(
        program: &Path,
        args: &[impl ToString],
        choose_ports: impl Fn() -> Ports,
    ) -> Result<Self, Exit> {
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let (process, ports) = contend(program, &args, choose_ports)?;
        Ok(Self {
            process: Some(process),
            program: program.to_owned(),
            args,
            ports,
            certificates: None,
            _identity: None,
        })
    }

    /// `redis://127.0.0.1:PORT`, or `rediss://localhost:PORT` with TLS. It holds no password.
    pub fn url(&self) -> String {
        match self.ports.tls {
            Some(port) => format!("rediss://localhost:{port}"),
            None => port::url(self.ports.plain),
        }
    }

    /// The port in [`url`](Self::url).
    pub fn port(&self) -> u16 {
        self.ports.tls.unwrap_or(self.ports.plain)
    }

    pub(crate) fn bus_port(&self) -> u16 {
        self.ports.bus.expect("only a cluster node has a bus")
    }

    /// The PEM file of the authority that signed a TLS server's certificate.
    pub fn ca_file(&self) -> &Path {
        self.certificates.as_ref().expect("only a TLS server has certificates").ca_file()
    }

    /// A new connection, logged in if there is a `--requirepass`. It never uses TLS: a TLS server
    /// keeps a plain port for it.
    pub fn connection(&self) -> Connection {
        let mut connection = Client::open(port::url(self.ports.plain))
            .and_then(|client| client.get_connection_with_timeout(wait::PATIENCE))
            .expect("cannot connect to the server");
        connection.set_read_timeout(Some(wait::PATIENCE)).expect("cannot set a timeout");
        if let Some([_, password]) = self.args.windows(2).rfind(|pair| pair[0] == "--requirepass") {
            redis::cmd("AUTH").arg(password).exec(&mut connection).expect("cannot log in");
        }
        connection
    }

    /// Kills the server without warning, as a crash would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills the server if it is running, and starts it on the same port with no keys or scripts.
    ///
    /// A cluster node keeps its identity and rejoins its cluster, but this does not wait for that.
    pub fn restart(&mut self) {
        self.kill();
        let started = contend(&self.program, &self.args, || self.ports);
        let (process, _) = started.unwrap_or_else(|exit| exit.panic());
        self.process = Some(process);
    }

    /// Freezes the server: connections stay open and new ones succeed, but nothing is answered.
    pub fn pause(&self) {
        self.signal("STOP");
    }

    /// Lets a paused server go on, starting with whatever was sent to it meanwhile.
    pub fn resume(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        self.process.as_ref().expect("the server has been killed").signal(name);
    }

    /// The `EVALSHA` calls since the last start, counting those that failed. Each of a store's round
    /// trips starts with one, while its probes use `EVAL`.
    ///
    /// A killed server has had none. A paused one cannot be asked.
    pub fn script_calls(&self) -> u64 {
        if self.process.is_none() {
            return 0;
        }
        self.query::<String>(redis::cmd("INFO").arg("commandstats"))
            .lines()
            .filter_map(|line| line.split_once(',')?.0.split_once(":calls="))
            .filter(|(command, _)| *command == "cmdstat_evalsha")
            .map(|(_, calls)| calls.parse::<u64>().expect("a count of calls is a number"))
            .sum()
    }

    /// The names of its keys, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut names: Vec<String> = self.query(redis::cmd("KEYS").arg("*"));
        names.sort();
        names
    }

    #[track_caller]
    pub(crate) fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> T {
        command.query(&mut self.connection()).expect("the server refused a command")
    }
}

/// Starts a process, trying again if another one holds a port that it wants.
fn contend(
    program: &Path,
    args: &[String],
    choose_ports: impl Fn() -> Ports,
) -> Result<(Process, Ports), Exit> {
    let mut attempts = 1;
    loop {
        let ports = choose_ports();
        match Process::start(program, args, ports) {
            Err(exit) if exit.lost_a_port() && attempts < ATTEMPTS => attempts += 1,
            outcome => return outcome.map(|process| (process, ports)),
        }
    }
}
