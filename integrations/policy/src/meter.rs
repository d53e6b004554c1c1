//! Settling a request at its real cost.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

/// Takes a request's real cost, for the limits with `count = "cost"` that admitted it.
///
/// A handler that knows the cost [settles](Self::settle) it. One that streams moves the meter into its
/// body and [adds](Self::add) to it, and the sum is settled when the last clone is dropped: at the end
/// of the stream, or when the client leaves. If neither is called, the estimate stands.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Bill>>);

struct Bill {
    so_far: Option<u64>,
    settle: Option<Box<dyn FnOnce(u64) + Send>>,
}

impl Meter {
    pub(crate) fn new(settle: impl FnOnce(u64) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Bill { so_far: None, settle: Some(Box::new(settle)) })))
    }

    /// Adds to the real cost, which starts at zero.
    pub fn add(&self, cost: u64) {
        let so_far = &mut self.0.lock().so_far;
        *so_far = Some(so_far.unwrap_or(0).saturating_add(cost));
    }

    /// Corrects the estimate to `cost` in all, at once. Later calls do nothing.
    pub fn settle(&self, cost: u64) {
        let settle = self.0.lock().settle.take();
        settle.into_iter().for_each(|settle| settle(cost));
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        if let Some((settle, cost)) = self.settle.take().zip(self.so_far) {
            settle(cost);
        }
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("so_far", &self.0.lock().so_far).finish_non_exhaustive()
    }
}
