//! The operands of the script's changes. All of a quota's arithmetic ends here, as plain numbers.

use std::time::Duration;

use ratecore::{Algorithm, AnyAlgorithm, Nanos, Override};
use ratecore_algorithms::{Bounds, Terms};

use crate::format::{self, Stored, StoredFormat, is_countable, is_refundable_in_place};
use crate::rules::{KeyRules, SharedAdmission, Verb};

/// What every operand of one call is worked out from.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) now: Nanos,
    /// How long a value outlives its use.
    pub(crate) grace: Duration,
}

/// A change that the script can make by itself. Equal ones share an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// Spends a cost if it fits, or with `is_dry` only sees whether it would.
    Spend { cost: u64, is_dry: bool, allows_debt: bool },
    /// Spends nothing, and passes if the quota and terms are as expected.
    Pass,
    /// Never passes, and so brings back the whole value.
    Read,
}

/// What becomes of the permits that others spend between the reading of a value and its replacement.
#[derive(Clone, Copy)]
pub(crate) enum Meanwhile {
    AreForgotten,
    CountAsJustSpent,
    /// The usage is not replaced at all.
    Stay,
    /// The replacement fails. It spends this cost itself.
    AreAConflict(u64),
}

/// The quota and the shared terms that a key is expected to have.
#[derive(Clone, Copy)]
pub(crate) struct Expected<'a> {
    pub(crate) quota: &'a AnyAlgorithm,
    pub(crate) terms: Terms,
    pub(crate) rules: &'a KeyRules,
}

impl Expected<'_> {
    /// How the script can apply a verb that spends or asks.
    pub(crate) fn change_for(&self, verb: &Verb, now: Nanos) -> Change {
        let (cost, is_dry, allows_debt) = match *verb {
            Verb::Check(cost) => (cost, false, false),
            Verb::Peek(cost) => (cost, true, false),
            Verb::Charge { cost, .. } => (cost, false, true),
            _ => return Change::Read,
        };
        let terms = self.rules.terms(self.terms, now);
        let is_closed = now < terms.opens_at() && !allows_debt;
        if cost == 0 || !is_closed && terms.treatment_at(now) == Some(Override::Unlimited) {
            return Change::Pass;
        }
        let ceiling = self.quota.bounds(now, cost).and_then(|it| ceiling(&it, allows_debt));
        match ceiling.is_some() && !is_closed && is_countable(self.quota) {
            true => Change::Spend { cost, is_dry, allows_debt },
            false => Change::Read,
        }
    }

    /// Also gives the first bytes of the value that an absent key starts from.
    pub(crate) fn operand(&self, change: Change, moment: Moment) -> (Vec<u8>, [u8; 16]) {
        let mut fresh = Stored::absent(*self.quota);
        fresh.renew(moment.now);
        // Its tag is that of a key with no terms, so only such a key can be absent and as expected.
        let (tag, value) = (format::tag(self.quota, &self.terms), &fresh.encode());
        let fields = OperandFields { guard: &tag, value, ..OperandFields::default() };
        let fields = match change {
            Change::Spend { cost, is_dry, allows_debt } => {
                let bounds = self.quota.bounds(moment.now, cost);
                let bound = bounds.and_then(|it| ceiling(&it, allows_debt)).unwrap_or(0);
                let amount = bounds.map_or(0, |bounds| bounds.amount);
                OperandFields { kind: b's', is_dry, bound, amount, cost, ..fields }
            }
            Change::Pass => OperandFields { kind: b'g', ..fields },
            Change::Read => OperandFields { kind: b'g', guard: b"?", value: &[], ..fields },
        };
        (self.encode(&fields, moment), fresh.start)
    }

    /// Returns `None` if the script cannot work it out exactly.
    pub(crate) fn refund(
        &self,
        admitted: &SharedAdmission,
        permits: u64,
        moment: Moment,
    ) -> Option<Vec<u8>> {
        let bounds = admitted.quota.refund_bounds(&admitted.admission, permits, moment.now);
        let [a, b, c, d] = admitted.era;
        let fields = OperandFields {
            kind: b't',
            bound: bounds.place,
            amount: bounds.most,
            least: bounds.least,
            taken_out: bounds.taken_out,
            guard: &[a, b, c, d, 0],
            ..OperandFields::default()
        };
        let this = Expected { quota: &admitted.quota, ..*self };
        is_refundable_in_place(&admitted.quota).then(|| this.encode(&fields, moment))
    }

    /// Replaces the value that had this `origin` and `start` with `new`, which has this quota and terms.
    pub(crate) fn replacement(
        &self,
        (origin, start): (StoredFormat, &[u8]),
        new: &Stored,
        meanwhile: Meanwhile,
        moment: Moment,
    ) -> Vec<u8> {
        let (kind, cost) = match meanwhile {
            // Nothing spends from a value in another format without changing its first bytes.
            _ if origin != StoredFormat::Format2 => (b'r', 0),
            Meanwhile::AreForgotten => (b'r', 0),
            Meanwhile::Stay => (b'k', 0),
            Meanwhile::CountAsJustSpent if is_countable(self.quota) => (b'c', 1),
            Meanwhile::CountAsJustSpent => (b'x', 0),
            Meanwhile::AreAConflict(cost) => (b'x', cost),
        };
        let amount = self.quota.bounds(moment.now, 1).map_or(0, |bounds| bounds.amount);
        let guard = if origin == StoredFormat::Absent { &[] } else { start };
        self.encode(
            &OperandFields {
                kind,
                amount,
                cost,
                guard,
                value: &new.encode(),
                ..OperandFields::default()
            },
            moment,
        )
    }

    /// In the order in which the script's `operand` reads them.
    fn encode(&self, fields: &OperandFields<'_>, Moment { now, grace }: Moment) -> Vec<u8> {
        let Some(bounds) = self.quota.bounds(now, 0) else { return Vec::new() };
        let ms = |nanos: f64| nanos / 1e6;
        let grace = ms(grace.as_nanos() as f64);
        // Usage that outlasts an override carries over, and may last longer under the next quota.
        let terms = self.rules.terms(self.terms, now);
        let ends_at = if terms.has_own_quota() { terms.until } else { Nanos::MAX };
        let after_end = match ends_at {
            Nanos::MAX => [f64::INFINITY, 0.0],
            _ => [ends_at, self.rules.usual(ends_at).refilled_at(ends_at)]
                .map(|time| ms(time.saturating_sub(now) as f64) + grace),
        };
        let numbers = [
            bounds.per_mark as f64,
            ms(bounds.mark_nanos),
            ms(bounds.since_mark),
            grace,
            after_end[0],
            after_end[1],
            self.quota.limit().max(1) as f64,
            bounds.span.unwrap_or(0) as f64,
        ];
        let mut operand = Vec::with_capacity(128 + fields.value.len());
        operand.extend([fields.kind, fields.is_dry.into()]);
        operand.extend(bounds.floor.to_be_bytes());
        operand.extend(numbers.map(f64::to_be_bytes).as_flattened());
        operand.extend(format::lot_widths(self.quota).unwrap_or_default().map(|bytes| bytes as u8));
        operand.extend([fields.bound, fields.amount].map(u64::to_be_bytes).as_flattened());
        let numbers = [fields.cost, fields.least, fields.taken_out];
        operand.extend(numbers.map(|number| (number as f64).to_be_bytes()).as_flattened());
        operand.push(fields.guard.len() as u8);
        operand.extend(fields.guard);
        operand.extend(fields.value);
        operand
    }
}

fn ceiling(bounds: &Bounds, allows_debt: bool) -> Option<u64> {
    bounds.debt_ceiling.filter(|_| allows_debt).or(bounds.ceiling)
}

/// What differs between the operands for one quota at one time.
#[derive(Default)]
struct OperandFields<'a> {
    kind: u8,
    is_dry: bool,
    /// A ceiling, or the place that a refund takes from.
    bound: u64,
    amount: u64,
    cost: u64,
    least: u64,
    taken_out: u64,
    /// The bytes that the value must have.
    guard: &'a [u8],
    /// The new value, or the one that an absent key starts from.
    value: &'a [u8],
}
