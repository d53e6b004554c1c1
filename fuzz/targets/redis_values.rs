//! Values in Redis, which anything may have written: each is refused, or can be used and stored again.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use ratecore::{AnyAlgorithm, Gcra, Rate};

use crate::store::format::Stored;

// The format is private to its crate, so its source is compiled here.
#[path = "../../integrations/redis/src"]
#[expect(dead_code, reason = "only reading and writing are fuzzed")]
mod store {
    pub(crate) mod format;
}

/// These two are all that the format needs of its crate. They set only when a value expires.
const EPOCH: Duration = Duration::ZERO;
mod script {
    pub(crate) const MAX_LAG: std::time::Duration = crate::EPOCH;
}

const SECOND: u64 = 1_000_000_000;

fuzz_target!(|value: &[u8]| {
    let usual = AnyAlgorithm::from(Gcra::new(Rate::per_minute(10), 10).unwrap());
    let Some(mut stored) = Stored::decode(value, &usual) else { return };
    for now in [30 * SECOND, 45 * SECOND, 900 * SECOND] {
        stored.renew(now);
        let again = Stored::decode(&stored.encode(), &usual).expect("what was written is read");
        assert_eq!(again.account.terms, stored.account.terms);
        assert_eq!(again.account.usage.quota, stored.account.usage.quota);

        let account = &mut stored.account;
        let _ = account.decide(&usual, now, 1);
        account.charge(now, 3);
        account.meet(&usual, now);
    }
});
