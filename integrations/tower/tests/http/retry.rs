//! The client's back-off, on tokio's paused time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::ready;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use http::{Request, Response};
use ratecore_tower::RetryRateLimited;
use tokio::time::Instant;
use tower::retry::Retry;
use tower::{Service, ServiceExt, service_fn};

use crate::harness::Demo;
use crate::throttle;

/// The milliseconds between attempts, against a server that always gives one answer.
async fn waits(policy: RetryRateLimited, status: u16, headers: &[(&str, &str)]) -> Vec<u128> {
    let attempts = RefCell::new(Vec::new());
    let server = service_fn(|_| {
        attempts.borrow_mut().push(Instant::now());
        let response = Response::builder().status(status);
        ready(
            headers
                .iter()
                .fold(response, |built, &(name, value)| built.header(name, value))
                .body(()),
        )
    });
    let response = Retry::new(policy, server).oneshot(Request::new(())).await.unwrap();
    assert_eq!(response.status(), status);
    attempts.take().windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
}

async fn waits_when_told(retry_after: &str) -> Vec<u128> {
    waits(RetryRateLimited::default(), 429, &[("retry-after", retry_after)]).await
}

#[track_caller]
fn assert_within(waits: &[u128], ranges: &[RangeInclusive<u128>]) {
    let each_fits = waits.iter().zip(ranges).all(|(wait, range)| range.contains(wait));
    assert!(each_fits && waits.len() == ranges.len(), "{waits:?} is not within {ranges:?}");
}

#[tokio::test(start_paused = true)]
async fn it_retries_twice_with_a_doubling_jittered_wait() {
    let mut distinct = BTreeSet::new();
    for _ in 0..100 {
        let waits = waits(RetryRateLimited::default(), 429, &[]).await;
        assert_within(&waits, &[500..=1000, 1000..=2000]);
        distinct.insert(waits[0]);
    }
    assert!(distinct.len() > 20, "{distinct:?}");
}

#[tokio::test(start_paused = true)]
async fn it_never_comes_back_before_retry_after() {
    assert_within(&waits_when_told("30").await, &[30_000..=30_500, 30_000..=31_000]);
    assert_within(&waits_when_told("2.5").await, &[2500..=3000, 2500..=3500]);
}

#[tokio::test(start_paused = true)]
async fn a_date_is_read_against_the_servers_own() {
    for date in [
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994",
    ] {
        let headers = [("retry-after", date), ("date", "Sun, 06 Nov 1994 08:49:17 GMT")];
        let waits = waits(RetryRateLimited::default(), 429, &headers).await;
        assert_within(&waits, &[20_000..=20_500, 20_000..=21_000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_date_alone_is_read_against_the_system_clock() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(50));
    // The system clock runs on while tokio's is paused.
    assert_within(&waits_when_told(&date).await, &[30_000..=50_500, 30_000..=51_000]);
}

#[tokio::test(start_paused = true)]
async fn a_useless_retry_after_leaves_the_back_off() {
    for value in ["0", "", "-5", "soon", "NaN", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        assert_within(&waits_when_told(value).await, &[500..=1000, 1000..=2000]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_gives_up_when_asked_to_wait_past_the_cap() {
    assert_eq!(waits_when_told("60").await, [60_000, 60_000]);
    for value in ["61", "99999999999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        assert_within(&waits_when_told(value).await, &[]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_back_off_stops_growing_at_the_cap() {
    let policy = RetryRateLimited::default()
        .retries(100)
        .backoff(Duration::from_secs(1))
        .max_wait(Duration::from_secs(4));
    let waits = waits(policy, 429, &[]).await;
    assert_within(&waits[..2], &[1000..=2000, 2000..=4000]);
    assert_eq!(waits[2..], [4000; 98]);
}

#[tokio::test(start_paused = true)]
async fn nothing_else_is_retried() {
    for status in [200, 400, 503] {
        let waits = waits(RetryRateLimited::default(), status, &[("retry-after", "1")]).await;
        assert_within(&waits, &[]);
    }
    assert_within(&waits(RetryRateLimited::default().retries(0), 429, &[]).await, &[]);
}

#[tokio::test(start_paused = true)]
async fn each_request_passes_a_real_server_on_its_first_retry() {
    let demo = Demo::start(throttle::FILE).await;
    let call = demo.call("/");
    let (start, statuses) = (Instant::now(), RefCell::new(Vec::new()));
    let http = service_fn(async |request| {
        demo.clock.set(start.elapsed());
        let response = demo.client.http.request(request).await;
        response.inspect(|response| statuses.borrow_mut().push(response.status()))
    });
    let mut client = Retry::new(RetryRateLimited::default(), http);
    // More rounds than retries, to show that each request has its own.
    for already_used in [0, 1, 1] {
        call.gets(200, 30 - already_used).await;
        client.ready().await.unwrap().call(call.request.clone()).await.unwrap();
        assert_eq!(statuses.take(), [429, 200]);
    }
}
