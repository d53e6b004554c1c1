//! Captures what each test logs.
//!
//! `tracing` caches interest in a call site for the whole process, so subscribers scoped to parallel
//! tests lose events. One global subscriber writes to a buffer per thread instead, and each test's
//! server runs on the test's thread.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LOGGED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadBuffer;

impl io::Write for ThreadBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOGGED.with_borrow_mut(|logged| logged.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn capture() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing_subscriber::fmt().with_ansi(false).with_writer(|| ThreadBuffer).init();
    });
}

/// Everything that this thread has logged since the last call.
pub(crate) fn take() -> String {
    String::from_utf8(LOGGED.take()).unwrap()
}
