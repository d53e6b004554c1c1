//! How many callers the default algorithm serves at the default memory.
//!
//! The full sizes are too slow for a debug build, so each also runs with a share of the callers
//! and the same share of the memory.

use std::time::Duration;

use fastrand::Rng;

use crate::support::{App, Call, api, call};

const DEFAULT_MEMORY: usize = 256 << 20;
const DAY: Duration = Duration::from_secs(86_400);
const SCALE: usize = 32;

/// A daily limit by user, with one `scale`th of the default memory.
fn daily(count: u32, scale: usize) -> App {
    let memory = match scale {
        1 => String::new(),
        _ => format!("memory = '{}B'", DEFAULT_MEMORY / scale),
    };
    App::new(&api(&format!("rate = '{count}/day'\nkey = 'user'\n{memory}")))
}

fn users(count: usize, name_len: usize) -> Vec<Call> {
    (0..count).map(|id| call("/").with("user", &format!("{id:0name_len$}"))).collect()
}

fn is_admitted_exactly(app: &App, user: &Call) -> bool {
    let decision = app.check(user).status().unwrap().decision;
    decision.is_allowed() && !decision.is_overflow()
}

/// Each of 20,000 users makes 300 requests in a day, and they start at different times.
fn serve_a_day_of_users(scale: usize) {
    let (app, users) = (daily(1_000, scale), users(20_000 / scale, 8));
    let (mut rng, day) = (Rng::with_seed(1), DAY.as_millis() as u64);
    let mut requests = Vec::new();
    for id in 0..users.len() {
        let start = rng.u64(..day);
        requests.extend((0..300).map(|_| (start + rng.u64(..day), id)));
    }
    requests.sort_unstable();
    for (millis, id) in requests {
        app.clock.set(Duration::from_millis(millis));
        assert!(is_admitted_exactly(&app, &users[id]), "user {id} at {millis} ms");
    }
}

/// Each of 250,000 callers uses every segment.
fn serve_the_most_callers(scale: usize, count: u32, name_len: usize) {
    let (app, users) = (daily(count, scale), users(250_000 / scale, name_len));
    for segment in 0..=61 {
        app.clock.set(DAY / 60 * segment);
        let served = users.iter().filter(|user| is_admitted_exactly(&app, user)).count();
        assert_eq!(served, users.len(), "{count}/day, {name_len} bytes, segment {segment}");
    }
}

#[test]
fn no_user_within_a_daily_quota_is_refused() {
    serve_a_day_of_users(SCALE);
}

#[test]
#[ignore = "6 M requests; run it with --release"]
fn no_user_within_a_daily_quota_is_refused_at_full_size() {
    serve_a_day_of_users(1);
}

/// With its label, a name of 110 bytes takes the widest slot. Much longer ones are digested.
#[test]
fn a_quarter_of_a_million_callers_fit() {
    serve_the_most_callers(SCALE, 1_000, 110);
    serve_the_most_callers(SCALE, 100_000, 110);
}

#[test]
#[ignore = "90 M requests; run it with --release"]
fn a_quarter_of_a_million_callers_fit_at_full_size() {
    for count in [1_000, 100_000] {
        for name_len in [8, 110, 200] {
            serve_the_most_callers(1, count, name_len);
        }
    }
}
