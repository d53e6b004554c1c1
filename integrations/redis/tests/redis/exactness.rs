//! Four processes admit exactly the quota between them.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{array, env};

use futures_util::future::join_all;
use ratecore_redis::block_on;
use ratecore_redis_servers::{Cluster, Server};

use crate::support::{Limiter, algorithms, open, per_year};

/// Set to a URL, it turns [`WORKER_TEST`] into a worker.
const WORKER_URL: &str = "RATECORE_TEST_WORKER_URL";
const WORKER_TEST: &str = "exactness::four_processes_admit_exactly_the_quota_on_one_server";
/// Tells a worker's reports from the test harness's output.
const REPORT: &str = "admitted:";

/// Each worker asks for every key `tries` times, `at_once` calls at a time.
struct Job {
    algorithm: &'static str,
    quota: u64,
    keys: usize,
    tries: usize,
    at_once: usize,
}

fn jobs() -> impl Iterator<Item = Job> {
    let hot = |(algorithm, _)| Job { algorithm, quota: 500, keys: 1, tries: 300, at_once: 3 };
    let spread = Job { algorithm: "gcra", quota: 3, keys: 10_000, tries: 1, at_once: 64 };
    algorithms(per_year(1)).into_iter().map(hot).chain([spread])
}

#[test]
fn four_processes_admit_exactly_the_quota_on_one_server() {
    if let Ok(url) = env::var(WORKER_URL) {
        return work(&url);
    }
    let Some(server) = Server::start() else { return };
    contend(&server.url());
}

#[test]
fn four_processes_admit_exactly_the_quota_on_a_cluster() {
    let Some(cluster) = Cluster::start(3, 0) else { return };
    contend(&cluster.url());
    for node in cluster.nodes() {
        assert!(node.keys().len() > 3_000, "the keys are not spread evenly");
    }
}

fn contend(url: &str) {
    let mut workers: [_; 4] = array::from_fn(|_| Worker::spawn(url));
    for Job { algorithm, quota, keys, .. } in jobs() {
        workers.iter_mut().for_each(Worker::start_job);
        let reports = workers.each_mut().map(Worker::report);
        for key in 0..keys {
            let admitted = reports.each_ref().map(|report| report[key]);
            assert_eq!(admitted.iter().sum::<u64>(), quota, "{algorithm}, {key}: {admitted:?}");
        }
    }
}

/// Does a job for each line of input, so that the workers start on it together.
fn work(url: &str) {
    let store = open(url);
    for (job, _go) in jobs().zip(io::stdin().lines()) {
        let mut quotas = algorithms(per_year(job.quota)).into_iter();
        let (name, quota) = quotas.find(|(name, _)| *name == job.algorithm).unwrap();
        let limiter: Limiter = store.limiter(&format!("{name}-{}", job.keys), quota);

        let mut admitted = vec![0_u64; job.keys];
        for keys in Vec::from_iter(0..job.keys).repeat(job.tries).chunks(job.at_once) {
            let checks = keys.iter().map(|key| limiter.check(key.to_string().as_str()));
            for (&key, decision) in keys.iter().zip(block_on(join_all(checks))) {
                assert!(!decision.is_fallback());
                admitted[key] += u64::from(decision.is_allowed());
            }
        }
        let counts: Vec<_> = admitted.iter().map(u64::to_string).collect();
        println!("{REPORT}{}", counts.join(" "));
    }
}

struct Worker {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Worker {
    fn spawn(url: &str) -> Self {
        let mut process = Command::new(env::current_exe().unwrap())
            .args(["--exact", WORKER_TEST, "--nocapture"])
            .env(WORKER_URL, url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn start_job(&mut self) {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
    }

    /// How many it admitted of each key.
    fn report(&mut self) -> Vec<u64> {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        let line = lines.find(|line| line.contains(REPORT)).expect("a worker failed");
        let (_, counts) = line.split_once(REPORT).unwrap();
        counts.split(' ').map(|count| count.parse().unwrap()).collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
