//! The concurrent tasks that put the same load on either side.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use tokio::task::{JoinSet, yield_now};

use super::client::Client;
use super::row::{Row, Traffic, spell};

pub(super) const CALLERS: usize = 64;
/// Two clock reads are a large part of a local denial and nothing beside a round trip, so only
/// one call in this many is timed.
pub(super) const TIMED_ONE_IN: u8 = 8;

/// What all the callers did in one round.
pub(super) struct Calls {
    pub(super) count: u64,
    pub(super) elapsed: Duration,
    pub(super) latencies: Vec<Duration>,
}

/// Has each instance in turn use every known key, so that the first round is like the rest.
pub(super) async fn prime(instances: &[Client], row: &Row) -> Result<()> {
    let (keys, passes) = (row.traffic.known_keys(), row.limits.priming_passes());
    for instance in instances {
        let mut tasks = JoinSet::<Result<()>>::new();
        for first in 0..CALLERS as u64 {
            let (mut client, mut buffer) = (instance.clone(), String::new());
            tasks.spawn(async move {
                for key in (0..passes).flat_map(|_| (first..keys).step_by(CALLERS)) {
                    client.admits(spell(key, &mut buffer)).await?;
                }
                Ok(())
            });
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

/// Calls without pause for `length`. The round's number decides the keys.
pub(super) async fn drive(
    instances: &[Client],
    traffic: Traffic,
    round: u64,
    length: Duration,
) -> Result<Calls> {
    let (mut rng, is_over) = (Rng::with_seed(round), Arc::new(AtomicBool::new(false)));
    let mut tasks = JoinSet::new();
    let start = Instant::now();
    for client in instances.iter().cycle().take(CALLERS) {
        tasks.spawn(call(client.clone(), traffic, rng.fork(), Arc::clone(&is_over)));
    }
    tokio::time::sleep(length).await;
    is_over.store(true, Relaxed);
    let outcomes = tasks.join_all().await;

    let mut calls = Calls { count: 0, elapsed: start.elapsed(), latencies: Vec::new() };
    for outcome in outcomes {
        let (count, latencies) = outcome?;
        ensure!(count > 0, "a caller never had a turn");
        calls.count += count;
        calls.latencies.extend(latencies);
    }
    Ok(calls)
}

/// One caller. Returns its count of calls, and the latencies of those that it timed.
async fn call(
    mut client: Client,
    traffic: Traffic,
    mut rng: Rng,
    is_over: Arc<AtomicBool>,
) -> Result<(u64, Vec<Duration>)> {
    let (mut count, mut latencies, mut buffer) = (0, Vec::new(), String::new());
    while !is_over.load(Relaxed) {
        let key = spell(traffic.next_key(&mut rng), &mut buffer);
        let start = (rng.u8(..TIMED_ONE_IN) == 0).then(Instant::now);
        let (verdict, has_waited) = watch(client.admits(key)).await;
        latencies.extend(start.map(|start| start.elapsed()));

        let is_admitted = verdict?;
        ensure!(
            is_admitted == traffic.is_admitted(),
            "{key} was wrongly {}",
            if is_admitted { "admitted" } else { "denied" },
        );
        count += 1;
        // A caller whose answers are all ready at once would keep its worker from the others.
        if !has_waited {
            yield_now().await;
        }
    }
    Ok((count, latencies))
}

/// Awaits `future`, and also says whether it was ever pending.
async fn watch<F: Future>(future: F) -> (F::Output, bool) {
    let (mut future, mut polls) = (pin!(future), 0);
    poll_fn(|context| {
        polls += 1;
        future.as_mut().poll(context).map(|output| (output, polls > 1))
    })
    .await
}
