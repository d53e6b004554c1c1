//! What is logged. A store logs from its own thread, so the subscriber is the whole process's.

use std::io;
use std::sync::{Mutex, Once};

static TEXT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub(crate) struct Log(());

impl Log {
    pub(crate) fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| tracing_subscriber::fmt().with_writer(|| Self(())).init());
        Self(())
    }

    /// Counts the lines, from any test, that have all of `parts`.
    pub(crate) fn lines_with(&self, parts: &[&str]) -> usize {
        let text = String::from_utf8_lossy(&TEXT.lock().unwrap()).into_owned();
        text.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
