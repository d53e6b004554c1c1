//! Every decision of a replay, as CSV that is itself a trace.

use anyhow::Result;

use super::{TraceLimiter, decide};
use crate::trace::Request;

pub(super) fn to_csv(limiter: &TraceLimiter, requests: &[Request]) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["t_ns", "key", "cost", "allowed", "remaining", "retry_after_ns"])?;
    for request in requests {
        let decision = decide(limiter, request);
        csv.serialize((
            request.at.as_nanos(),
            &request.key,
            request.cost,
            u8::from(decision.is_allowed()),
            decision.remaining(),
            decision.retry_after().map(|wait| wait.as_nanos()),
        ))?;
    }
    Ok(csv.into_inner()?)
}
