//! Which policy and limits a request comes under, and why, in words.

use std::ptr;

use super::{SimulatedClock, Simulation};
use crate::Request;
use crate::attribute::Facts;
use crate::check::{Claim, Claims};
use crate::limit::{Limit, LimitKind};
use crate::secrets::scrubbed;

impl Simulation {
    /// Says in a few lines which policy and limits `request` comes under, and why. It spends nothing.
    pub fn explain(&self, request: &impl Request) -> String {
        let (rules, mut lines) = (&*self.rules, Vec::new());
        let (facts, mut claims, mut trials) =
            (rules.clients.facts(request), Claims::new(), Claims::new());
        rules.gather(&facts, &mut claims);
        if rules.trial_routes.is_some() {
            rules.gather_trials(&facts, &mut trials);
        }
        let matches = rules.routes.find(request);
        if matches.len() > 1 {
            lines.push("Servers read this path in two ways, so both readings count.".to_owned());
        }
        let mut considered = Vec::new();
        for route in matches.iter().map(|found| found.map(|found| found.route)) {
            considered.extend(route.and_then(|route| route.policy));
            lines.push(match route.map(|route| (route, route.policy)) {
                None => "No enforced route matches.".to_owned(),
                Some((route, None)) => format!("The route \"{route}\" is exempt."),
                Some((route, Some(index))) => {
                    let name = rules.policies[index].name;
                    format!("The route \"{route}\" of policy {name} is the most specific match.")
                }
            });
        }
        if let Some(index) = rules.fallback.filter(|index| !considered.contains(index)) {
            let fallback = &rules.policies[index];
            let is_reached = matches.iter().any(Option::is_none)
                || claims.iter().any(|claim| ptr::eq(claim.policy, fallback));
            if is_reached {
                let why = if matches.iter().any(Option::is_none) {
                    "So"
                } else {
                    "None of its enforced limits applies, so"
                };
                lines.push(format!("{why} the fallback {} takes over.", fallback.name));
                considered.push(index);
            }
        }
        lines.dedup();
        considered.dedup();
        let applying =
            claims.iter().chain(&trials).filter(|it| it.limit.kind != LimitKind::Pending);
        lines.extend(applying.map(|claim| self.applying(claim, &facts)));
        let is_claimed = |limit| claims.iter().chain(&trials).any(|it| ptr::eq(it.limit, limit));
        let limits = considered.iter().flat_map(|&index| &rules.policies[index].limits);
        let passed_over =
            limits.filter(|&limit| limit.kind != LimitKind::Pending && !is_claimed(limit));
        lines.extend(
            passed_over.map(|it| format!("  {}: does not apply{}", it.name, conditions(it))),
        );
        if claims.is_empty() {
            lines.push("Nothing limits this request.".to_owned());
        }
        lines.iter().map(|line| scrubbed(line) + "\n").collect()
    }

    fn applying(
        &self,
        claim: &Claim<'_, SimulatedClock>,
        facts: &Facts<'_, impl Request>,
    ) -> String {
        let (limit, facts) = (claim.limit, facts.by(claim.route));
        let caller = limit.key.caller(&facts);
        let own = limit.state.usage.inspect(&caller).ok().and_then(|it| it.treatment);
        let has_plan = limit.plan_for(&facts, &*self.policies.0.clock).is_some();
        let quota = limit.quota_text();
        let note = match (own, has_plan) {
            (Some(_), _) => ", but this caller has an override",
            (None, true) => ", but this caller's plan or address range has another rate",
            (None, false) => "",
        };
        let trial = match claim.route.filter(|_| claim.policy.is_trial) {
            Some(found) => format!(" (a trial, on \"{}\")", found.route),
            None if limit.is_trial => " (a trial)".to_owned(),
            None => String::new(),
        };
        let (name, key) = (limit.name, caller.combination);
        format!("  {name}{trial}: {quota}, by {key}{note}{}", conditions(limit))
    }
}

fn conditions<C>(limit: &Limit<C>) -> String {
    let when = limit.when.iter().map(|test| format!("; it applies when {test}"));
    when.chain(limit.unless.iter().map(|test| format!("; it applies unless {test}"))).collect()
}
