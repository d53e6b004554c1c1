//! A [`script`] of operations on a limiter, against a map with a naive model for each key.

#![no_main]

#[path = "../../../core/tests/model/reference.rs"]
mod reference;
mod run;
mod script;
#[path = "../../../core/tests/model/subject.rs"]
#[allow(dead_code, reason = "only the keyed limiters are fuzzed")]
mod subject;
mod text_keys;

use libfuzzer_sys::{Corpus, fuzz_target};

use crate::run::Run;
use crate::script::{Operation, Setup};

fuzz_target!(|input: &[u8]| -> Corpus {
    let script = String::from_utf8_lossy(input);
    let mut lines = script.lines();
    let Some(mut run) = lines.next().and_then(Setup::parse).and_then(Run::new) else {
        return Corpus::Reject;
    };
    lines.filter_map(Operation::parse).for_each(|operation| run.apply(operation));
    run.audit();
    Corpus::Keep
});
