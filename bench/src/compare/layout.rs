//! The columns and notes of each table.

use super::row::Row;
use crate::contender::Contender;
use crate::workload::Target;

const RIVAL_NOTES: &str = "\
- A ratio is the peer's figure divided by ratecore's, so above 1 ratecore is ahead.
- A target is the least ratio to governor, then to governor with ahash. \
`floor` means within 10% of the floor, which meets any target.
- The floor is one clock read and one successful CAS. \
Threads share its word only when they are admitted on a single key.
- `new` grows to 1 M keys. `stall` is the longest check while growing to 10 M, best of three. \
`heap` is bytes requested from the allocator, averaged over sizes from 100,000 to 5 M keys.
- Settings are the defaults, except that rate-net's key cap is raised where it could not hold \
a row's keys, and ratecore's memory budget is lifted for `heap`.";

const BASELINE_NOTES: &str = "\
- The baseline is ratecore's GCRA on the same requests, rate and burst, with its interval rounded \
to whole nanoseconds. `of baseline` is ratecore's figure divided by it, and `vs rate-net` is \
rate-net's divided by ratecore's. A target is the most for the first, then the least for the second.
- Quotas: token bucket 20/s holding 100, fixed window 60/min, one-word window 5/min in 4 segments, \
wide window 1,000/min in 10, log 120/min, fractional GCRA 30/s. rate-net meets both sliding \
windows with its weighted counter.
- Every check reads its side's real clock, but is decided by a time that advances with the \
requests, so all sides see the same traffic and turnover whatever their speed. Each of 10,000 keys \
calls at half its quota, rounded down, and each of 1 M twice a period. \
For `denied`, keys then spend all they have and time stops.
- `heap` is bytes requested per key, averaged over sizes from 100,000 to 5 M keys. \
Its target allows 0.5% for the tables' random seeds.";

const VERB_NOTES: &str = "\
- The baseline is ratecore's plain check on the same requests. `of baseline` and `of floor` are \
ratecore's figure divided by theirs, and `vs governor` is governor's divided by ratecore's. \
A target is the least `vs governor` for `batch`, and otherwise the most `of baseline`. \
`floor` means within 10% of the floor.
- `three-limits` is GCRA and a daily fixed window for each key, and one GCRA for all. \
For `denied`, the first of them refuses.
- The override rows give every key another quota, and `changed-quota` follows one `set_quota`. \
`refund` is a refundable check and its refund. `batch` is per key, in batches of 32.
- `caller-time` reads no clock: every call converts the same `Duration`, loaded from memory. \
Its floor is a lone successful CAS.";

const HTTP_NOTES: &str = "\
- The floor makes a request, passes it to a service that answers 200 at once, and drops the \
response. A layer's figure is the time that it adds to the floor's. A target is the most for the \
row's ratio.
- 10,000 clients are known by the peer's address, or by `X-Forwarded-For` from one proxy, which \
only ratecore checks that it trusts. No logger or metrics recorder is installed.
- Both layers have their headers on. ratecore writes three when it admits and five when it denies, \
and tower_governor two and four. Only ratecore leaves its decision in the request's extensions.
- tower_governor makes a new clock for each denial. That runs CPUID, which takes microseconds in a \
virtual machine, so expect a smaller lead on bare metal.
- `default` names no algorithm, so ratecore keeps a log of 1,000 an hour. tower_governor has only GCRA.
- `routes` is a policy's decision with no layer, on requests spread over 1,000 routes, or over 10 \
for the baseline. Three routes in five have a parameter.";

#[derive(PartialEq)]
pub(super) struct Layout {
    pub(super) contenders: &'static [Contender],
    pub(super) ratios: &'static [Ratio],
    pub(super) notes: &'static str,
}

impl Layout {
    /// Ratecore beside other limiters.
    pub(super) const RIVALS: Self = Self {
        contenders: &Contender::WITH_RIVALS,
        ratios: &[
            Ratio::GOVERNOR,
            Ratio { peer: Contender::GovernorAhash, heading: "vs ahash" },
            Ratio::RATE_NET,
        ],
        notes: RIVAL_NOTES,
    };

    /// Parts of ratecore beside its plainest check.
    pub(super) const BASELINE: Self = Self {
        contenders: &[Contender::Ratecore, Contender::Baseline, Contender::RateNet],
        ratios: &[Ratio::BASELINE, Ratio::RATE_NET],
        notes: BASELINE_NOTES,
    };

    /// Ratecore's other verbs beside what their targets name.
    pub(super) const VERBS: Self = Self {
        contenders: &[
            Contender::Ratecore,
            Contender::Baseline,
            Contender::Governor,
            Contender::Floor,
        ],
        ratios: &[
            Ratio::BASELINE,
            Ratio::GOVERNOR,
            Ratio { peer: Contender::Floor, heading: "of floor" },
        ],
        notes: VERB_NOTES,
    };

    /// The tower layer beside governor's, and many routes beside few.
    pub(super) const HTTP: Self = Self {
        contenders: &[
            Contender::Ratecore,
            Contender::TowerGovernor,
            Contender::Baseline,
            Contender::Floor,
        ],
        ratios: &[
            Ratio { peer: Contender::TowerGovernor, heading: "of tower-governor" },
            Ratio::BASELINE,
        ],
        notes: HTTP_NOTES,
    };

    /// Whether a row with this target belongs in the table.
    pub(super) fn shows(&self, target: Target) -> bool {
        *self
            == match target {
                Target::KnownKey | Target::Floor | Target::Lead(_) | Target::Within(_) => {
                    Self::RIVALS
                }
                Target::Baseline { .. } => Self::BASELINE,
                Target::Verb(_) => Self::VERBS,
                Target::Layer(_) | Target::Routes(_) => Self::HTTP,
            }
    }
}

/// A column that relates ratecore's figure to a peer's.
#[derive(PartialEq)]
pub(super) struct Ratio {
    pub(super) peer: Contender,
    pub(super) heading: &'static str,
}

impl Ratio {
    const BASELINE: Self = Self { peer: Contender::Baseline, heading: "of baseline" };
    const GOVERNOR: Self = Self { peer: Contender::Governor, heading: "vs governor" };
    const RATE_NET: Self = Self { peer: Contender::RateNet, heading: "vs rate-net" };

    /// The lead over a rival limiter, or the cost over anything else.
    pub(super) fn of(&self, row: &Row) -> Option<f64> {
        let lead = row.lead_over(self.peer)?;
        let is_cost =
            matches!(self.peer, Contender::Baseline | Contender::Floor | Contender::TowerGovernor);
        Some(if is_cost { lead.recip() } else { lead })
    }
}
