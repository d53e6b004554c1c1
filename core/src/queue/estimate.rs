//! What a caller behind waiters is told.

use core::time::Duration;

use ratecore_algorithms::{Account, InFlight, Override, Room};

use crate::clock::nanos;
use crate::{Algorithm, Decision, Denial, Nanos};

/// What a caller is told to wait if the permits are there, and those ahead have yet to take theirs.
const LEAST_WAIT: Duration = Duration::from_millis(1);

/// The decision for a request that would get `alone`, but comes after waiters who want `ahead`
/// permits. Its wait is the least in which they and it can all be served.
pub(crate) fn behind_waiters(
    account: &Account<impl Room>,
    alone: Decision,
    (ahead, cost): (u64, u64),
    now: Nanos,
) -> Decision {
    let (quota, terms) = (&account.usage.quota, &account.terms);
    // An unlimited key has enough for everyone, even if it must first sit out a pause.
    let is_unlimited = terms.treatment_at(now.max(terms.opens_at())) == Some(Override::Unlimited);
    let Some(own_wait) = alone.wait().filter(|_| ahead != 0 && !is_unlimited) else {
        return alone;
    };
    let nothing_left = Decision::new(alone.limit(), 0, alone.reset_after());
    if !quota.refills() {
        return nothing_left.denied_as(Denial::Busy, InFlight::RETRY_AFTER);
    }
    let ready_at = |cost| now.saturating_add(account.consult(now, cost).wait().map_or(0, nanos));
    let mut served_at = quota.earliest_for(ahead.saturating_add(cost), ready_at);
    if terms.has_own_quota() {
        // The quota that follows may be faster.
        served_at = served_at.min(terms.until);
    }
    let wait = Duration::from_nanos(served_at.saturating_sub(now)).max(own_wait);
    nothing_left.denied(Some(if wait.is_zero() { LEAST_WAIT } else { wait }))
}
