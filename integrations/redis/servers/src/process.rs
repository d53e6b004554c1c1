//! One run of the server's program.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::port::{HOST, Ports};
use crate::wait;

/// A server that has started listening. Dropping it kills it and deletes its data.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    data: TempDir,
}

/// The log of a server that exited instead of listening.
pub(crate) struct Exit {
    log: String,
}

impl Process {
    pub(crate) fn start(program: &Path, args: &[String], ports: Ports) -> Result<Self, Exit> {
        let data = TempDir::new().expect("cannot create a data directory");
        let log = File::create(data.path().join("log")).expect("cannot create a log");
        // A sentinel has a configuration file, which must come first.
        let (file, args) = args.split_at(usize::from(args.iter().any(|arg| arg == "--sentinel")));
        let child = Command::new(program)
            .args(file)
            .args(["--save", "", "--dir"])
            .arg(data.path())
            .args(args)
            // These come last to override `args`, since the wait below depends on them.
            .args(["--bind", HOST, "--daemonize", "no", "--logfile", "", "--loglevel", "notice"])
            .args(ports.args())
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("cannot share the log"))
            .stderr(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        let mut process = Self { child, data };

        // A ping would need the password, and a rival for the port could be the one to answer.
        wait::until("the server is ready", || {
            let signs = ["Ready to accept connections", "Sentinel ID is"];
            process.has_exited() || signs.iter().any(|sign| process.log().contains(sign))
        });
        if process.has_exited() { Err(Exit { log: process.log() }) } else { Ok(process) }
    }

    pub(crate) fn signal(&self, name: &str) {
        // The child is not reaped before `drop`, so its id cannot have passed to another process.
        let id = self.child.id().to_string();
        let status = Command::new("kill").args(["-s", name, &id]).status();
        assert!(status.expect("cannot run kill").success(), "cannot send SIG{name} to {id}");
    }

    fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("cannot poll the server").is_some()
    }

    fn log(&self) -> String {
        let log = fs::read(self.data.path().join("log")).expect("cannot read the log");
        String::from_utf8_lossy(&log).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SIGKILL also ends a paused server. Waiting for it frees its ports.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Exit {
    pub(crate) fn lost_a_port(&self) -> bool {
        self.log.contains("Address already in use")
    }

    /// A server built without TLS rejects the options, or finds nothing to implement them.
    pub(crate) fn lacks_tls(&self) -> bool {
        self.log.contains("Bad directive") || self.log.contains("Failed finding TLS support")
    }

    #[track_caller]
    pub(crate) fn panic(&self) -> ! {
        panic!("the server did not start:\n{}", self.log)
    }
}
