//! A policy's decision among many routes, beside the same among few.

use anyhow::Result;
use fastrand::Rng;

use super::{FEW_KEYS, Section, Workload, abbreviate};
use crate::contender::policy::{self, Call};
use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests, Runner};
use crate::quota::Quota;
use crate::{keys, stream};

const FEW_ROUTES: u32 = 10;
const MANY_ROUTES: u32 = 1_000;

/// Each resource's routes: a method, and what follows the resource's name.
const OPERATIONS: [(&str, &str); 5] =
    [("GET", ""), ("POST", ""), ("GET", "/{id}"), ("DELETE", "/{id}"), ("GET", "/{id}/history")];

pub(super) struct RoutesWorkload;

impl Workload for RoutesWorkload {
    fn name(&self, threads: usize) -> String {
        format!("http/routes/{}/admitted/{threads}t", abbreviate(MANY_ROUTES))
    }

    fn keys(&self) -> u32 {
        FEW_KEYS
    }

    fn threads(&self) -> &'static [usize] {
        &[1]
    }

    fn contenders(&self) -> Vec<Contender> {
        vec![Contender::Ratecore, Contender::Baseline]
    }

    fn section(&self) -> Section {
        Section::Http
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        Box::new(Sides { few: spread_over(FEW_ROUTES), many: spread_over(MANY_ROUTES) })
    }
}

/// Each side needs requests for its own routes.
struct Sides {
    few: Box<dyn Fixture>,
    many: Box<dyn Fixture>,
}

impl Fixture for Sides {
    fn load(&self, contender: Contender) -> Result<Box<dyn Runner + '_>> {
        if contender == Contender::Baseline { &self.few } else { &self.many }.load(contender)
    }
}

fn spread_over(count: u32) -> Box<dyn Fixture> {
    let routes: Vec<_> =
        (0..count).map(route).map(|(method, pattern)| format!("{method} {pattern}")).collect();
    let call = |client| {
        let (method, pattern) = route(client % count);
        let path = pattern.replace("{id}", &format!("{client:06}"));
        Call { peer: keys::address(client), method, path }
    };
    Requests::boxed(
        Setup::new(Quota::SLOW, FEW_KEYS),
        move |_, setup| policy::routed(setup.quota, &routes),
        (0..FEW_KEYS).map(call).collect(),
        0,
        |rng| stream::uniform(FEW_KEYS, rng),
    )
}

/// A method and a pattern. Names are of one length, so that the sides differ only in their number.
fn route(index: u32) -> (&'static str, String) {
    let (method, rest) = OPERATIONS[index as usize % OPERATIONS.len()];
    let mut rng = Rng::with_seed(keys::integer(index / OPERATIONS.len() as u32));
    let resource: String = (0..8).map(|_| rng.lowercase()).collect();
    (method, format!("/api/v1/{resource}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::rehearse;

    #[test]
    fn every_request_finds_its_route() -> Result<()> {
        rehearse(&RoutesWorkload)
    }
}
