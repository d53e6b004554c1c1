//! Decides requests under one configuration, and counts what becomes of them.

use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use ratecore::{Decision, Rate};
use ratecore_policy::{Config, Outcome, Simulation};

use super::busiest::{Demand, Watcher};
use super::ranking::{CallerId, Ranking};
use super::report::{Chart, ConfigReport, Counts, LimitReport, PolicyReport, RankedCaller};
use crate::line::{FieldNames, LogEntry};
use crate::request::Call;
use crate::sorting::Survey;

const DAY: u64 = 86_400 * 1_000_000_000;

/// Stands for a limit's position where an address is blocked.
const BLOCK: usize = usize::MAX;

pub(super) struct Tally {
    name: String,
    simulation: Simulation,
    /// When the limits start: the midnight in UTC before the first request.
    start: u64,
    limits: Vec<LimitTally>,
    policies: Vec<PolicyReport>,
    /// For the request in hand, each limit that applied and whether it refused.
    applied: Vec<(usize, bool)>,
    total: Counts,
    blocked: u64,
    unlimited: u64,
    overflowed: u64,
    chart: Chart,
    watcher: Watcher,
    pub(super) denied: Ranking,
    denied_by_trials: Ranking,
    /// Who was denied the latest request, if anybody was.
    pub(super) last_denied: Option<CallerId>,
}

struct LimitTally {
    /// Its position in [`Tally::policies`].
    policy: usize,
    counts: Counts,
}

impl Tally {
    pub(super) fn new(
        name: &str,
        config: &Config,
        survey: &Survey,
        names: &FieldNames,
    ) -> Result<Self> {
        let start = survey.first - survey.first % DAY;
        let is_known = |name: &str| survey.has(name, names);
        let simulation =
            Simulation::new(config, UNIX_EPOCH + Duration::from_nanos(start), is_known)?;
        let (mut limits, mut policies) = (Vec::new(), Vec::<PolicyReport>::new());
        for limit in simulation.limits() {
            let name = limit.policy.as_str();
            if policies.last().is_none_or(|policy| policy.name != name) {
                policies.push(PolicyReport { name, is_trial: true, counts: Counts::default() });
            }
            let policy = policies.len() - 1;
            policies[policy].is_trial &= limit.is_trial;
            limits.push(LimitTally { policy, counts: Counts::default() });
        }
        let rates = simulation.limits().iter().map(|limit| limit.rate);
        let watcher = Watcher::start(rates.map(|rate| rate.map_or(Duration::MAX, Rate::period)));
        let (applied, total, blocked, unlimited, overflowed) = Default::default();
        let (denied, denied_by_trials, last_denied) = Default::default();
        Ok(Self {
            name: name.into(),
            chart: Chart::new(survey.first..=survey.last),
            simulation,
            watcher,
            start,
            limits,
            policies,
            applied,
            total,
            blocked,
            unlimited,
            overflowed,
            denied,
            denied_by_trials,
            last_denied,
        })
    }

    /// The decision of the binding limit, if one is enforced.
    #[inline]
    pub(super) fn decide(
        &mut self,
        request: &Call<'_>,
        time: u64,
        entry: &LogEntry<&str>,
    ) -> Option<Decision> {
        let (at, described) = (time - self.start, self.simulation.limits());
        self.applied.clear();
        self.last_denied = None;
        let answer = (Duration::from_nanos(at), entry.status.unwrap_or(200));
        let status = self.simulation.check(request, answer, |applied| {
            let (position, id) = (applied.position, (applied.position, applied.caller_id));
            self.applied.push((position, applied.has_refused));
            if applied.cost != 0 {
                self.watcher.count(Demand { position, caller: id.1, time: at, cost: applied.cost });
            }
            if applied.has_refused && self.last_denied.is_none_or(|it| it.0 != position) {
                let limit = &described[position];
                let describe = || ranked(limit.name.as_str(), applied.caller, entry);
                if limit.is_trial {
                    self.denied_by_trials.count(id, describe);
                } else {
                    self.denied.count(id, describe);
                    self.last_denied = Some(id);
                }
            }
        });
        let is_enforced = self.applied.iter().any(|&(position, _)| !described[position].is_trial);
        let status = status.filter(|_| is_enforced);
        if status.is_some_and(|status| status.outcome == Outcome::Blocked) {
            self.count_block(entry);
        }
        self.unlimited += u64::from(status.is_none());
        self.overflowed += u64::from(status.is_some_and(|status| status.decision.is_overflow()));
        self.count(time);
        status.map(|status| status.decision)
    }

    fn count_block(&mut self, entry: &LogEntry<&str>) {
        let bits = match entry.ip {
            std::net::IpAddr::V4(address) => address.to_bits().into(),
            std::net::IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
        };
        let describe = || ranked("(block)", &format_args!("ip {}", entry.ip), entry);
        self.denied.count((BLOCK, bits), describe);
        (self.last_denied, self.blocked) = (Some((BLOCK, bits)), self.blocked + 1);
    }

    #[inline]
    fn count(&mut self, time: u64) {
        let is_denied = self.last_denied.is_some();
        self.total.count(is_denied, is_denied);
        self.chart.count(time, is_denied);
        for (index, &(position, has_refused)) in self.applied.iter().enumerate() {
            self.limits[position].counts.count(has_refused, is_denied);
            let policy = self.limits[position].policy;
            let is_of_policy = |&&(other, _): &&(usize, bool)| self.limits[other].policy == policy;
            if !self.applied[..index].iter().any(|it| is_of_policy(&it)) {
                // A trial of one limit is not its policy's refusal.
                let report = &mut self.policies[policy];
                let has_refused = self.applied.iter().filter(is_of_policy).any(|it| it.1);
                report.counts.count(has_refused && (is_denied || report.is_trial), is_denied);
            }
        }
    }

    pub(super) fn finish(self) -> ConfigReport {
        let limits = self.simulation.limits().iter().zip(self.limits).zip(self.watcher.finish());
        let limits = limits.map(|((limit, tally), busiest)| LimitReport {
            name: limit.name.as_str(),
            rate: limit.rate.map(|rate| rate.to_string()),
            is_trial: limit.is_trial,
            is_judged: limit.is_judged,
            is_unrouted: limit.is_unrouted,
            missing: limit.missing.clone(),
            counts: tally.counts,
            busiest,
        });
        ConfigReport {
            name: self.name,
            counts: self.total,
            blocked: self.blocked,
            unlimited: self.unlimited,
            overflowed: self.overflowed,
            policies: self.policies,
            limits: limits.collect(),
            denied_callers: self.denied.finish(),
            denied_by_trials: self.denied_by_trials.finish(),
            chart: self.chart,
        }
    }
}

/// A client that the log knows by name gets that name back.
fn ranked(limit: &'static str, caller: &dyn Display, entry: &LogEntry<&str>) -> RankedCaller {
    let caller = match entry.host {
        "" => caller.to_string(),
        host => caller.to_string().replace(&entry.ip.to_string(), &format!("{host:.64}")),
    };
    RankedCaller { limit, caller, requests: 0 }
}
