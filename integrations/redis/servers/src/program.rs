//! Finds the server's program, and decides what happens when something is not installed.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, thread};

const VARIABLE: &str = "RATECORE_REDIS_SERVER";

pub(crate) fn server() -> Option<PathBuf> {
    chosen()
        .or_else(|| on_path("redis-server"))
        .or_else(|| on_path("valkey-server"))
        .or_else(|| skip("no redis-server or valkey-server on PATH"))
}

pub(crate) fn openssl() -> Option<PathBuf> {
    on_path("openssl").or_else(|| skip("no openssl on PATH"))
}

/// Reports that the current test cannot run, or fails it if a server was asked for by name.
pub(crate) fn skip<T>(reason: &str) -> Option<T> {
    assert!(chosen().is_none(), "{reason}, and nothing is skipped while {VARIABLE} is set");
    let line = format!("skipped {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The test harness would capture `eprintln!`, and discard it when the test passes.
    let _ = io::stderr().write_all(line.as_bytes());
    None
}

fn chosen() -> Option<PathBuf> {
    env::var_os(VARIABLE).filter(|program| !program.is_empty()).map(PathBuf::from)
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}
