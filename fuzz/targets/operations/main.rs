//! A [`script`] of operations on a limiter, against a map with a naive model for each key.

#![no_main]

#[path = "../../../core/tests/model/account.rs"]
mod account;
#[path = "../../../core/tests/model/aim.rs"]
mod aim;
#[path = "../../../core/tests/model/algorithm.rs"]
mod algorithm;
#[path = "../../../core/tests/model/amendments.rs"]
mod amendments;
#[path = "../../../core/tests/model/estimate.rs"]
mod estimate;
#[path = "../../../core/tests/model/judge.rs"]
mod judge;
#[path = "../../../core/tests/model/reference.rs"]
#[allow(dead_code, reason = "accounts do the judging, not single models")]
mod reference;
#[path = "../../../core/tests/model/run.rs"]
mod run;
mod script;
#[path = "../../../core/tests/model/subject.rs"]
#[allow(dead_code, reason = "only the keyed limiters are fuzzed")]
mod subject;
mod text_keys;

use libfuzzer_sys::{Corpus, fuzz_target};
use ratecore::Options;

use crate::run::Run;
use crate::script::{Keys, Setup};

fuzz_target!(|input: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let Some(mut run) = lines.next().and_then(script::setup).and_then(start) else {
        return Corpus::Reject;
    };
    lines.filter_map(script::operation).for_each(|operation| run.apply(&operation));
    run.audit();
    Corpus::Keep
});

/// `None` if the limiter refuses the quota or the budget.
fn start(Setup { keys, budget, quota }: Setup) -> Option<Run> {
    let mut options = Options::with_seed([7; 32]);
    if budget != 0 {
        options = options.memory_budget(usize::from(budget) << 10).ok()?;
    }
    let algorithm = algorithm::build(quota).ok()?;
    let subject = match keys {
        Keys::Numbers => algorithm.subjects(options).keyed,
        Keys::Clocked => algorithm.subjects(options).keyed_any,
        Keys::Text => Box::new(text_keys::limiter(algorithm.erased(), options)),
    };
    Some(Run::new(subject, quota, budget == 0))
}
