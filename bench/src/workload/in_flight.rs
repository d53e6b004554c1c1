//! Taking and dropping a permit in flight.

use super::{FEW_KEYS, Section, Workload, abbreviate};
use crate::contender::{Contender, Setup};
use crate::fixture::{Fixture, Requests};
use crate::quota::Quota;
use crate::{keys, stream};

#[derive(Clone, Copy, Debug)]
pub(super) struct InFlightWorkload;

impl Workload for InFlightWorkload {
    fn name(&self, threads: usize) -> String {
        format!("verb/in-flight/{}/u64/admitted/{threads}t", abbreviate(FEW_KEYS))
    }

    fn keys(&self) -> u32 {
        FEW_KEYS
    }

    fn contenders(&self) -> Vec<Contender> {
        let mut contenders = vec![Contender::Ratecore, Contender::Baseline];
        contenders.extend(cfg!(feature = "waiting").then_some(Contender::Semaphores));
        contenders
    }

    fn section(&self) -> Section {
        Section::Verbs
    }

    fn fixture(&self) -> Box<dyn Fixture> {
        let (setup, keys) = (Setup::new(Quota::DEEP, FEW_KEYS), (0..FEW_KEYS).map(keys::integer));
        let order = |rng: &mut _| stream::uniform(FEW_KEYS, rng);
        Requests::boxed(setup, Contender::in_flight, keys.collect(), 0, order)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_contender_gives_the_expected_answers() -> anyhow::Result<()> {
        crate::workload::rehearse(&super::InFlightWorkload)
    }
}
