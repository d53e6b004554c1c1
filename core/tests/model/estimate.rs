//! One key's usage through changes of quota, with what it has set aside on the way.

use crate::algorithm::is_same;
use crate::amendments::{Favour, keeps_ages};
use crate::reference::{Kind, Model, Quota, Spend, Time};

/// The most or the least that a key may have used.
///
/// In the limiter's favour every usage is set aside until it is idle. In the key's, only those
/// that the next quota would surely forget too soon.
#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    favour: Favour,
    pub(crate) model: Model,
    /// Each with the time when the key left it.
    pub(crate) set_aside: Vec<(Model, Time)>,
    /// The permits spent since the last change, and when the first of them was.
    spent_since: Option<(u128, Time)>,
    /// Usages that spending elsewhere may have been added to, which moves their time of leaving.
    added_to: Vec<Quota>,
}

impl Estimate {
    pub(crate) fn new(quota: Quota, favour: Favour) -> Self {
        Self {
            favour,
            model: Model::new(quota),
            set_aside: Vec::new(),
            spent_since: None,
            added_to: Vec::new(),
        }
    }

    pub(crate) fn spend(&mut self, now: Time, cost: u64) {
        self.model.spend(now, cost);
        self.spent_since.get_or_insert((0, now)).0 += u128::from(cost);
    }

    /// In the limiter's favour, a usage that was added to counts afresh from `now`. The detour
    /// properties bound it from the other side.
    fn add_spending(&mut self, now: Time) {
        let Some((permits, first)) = self.spent_since.take() else { return };
        for (model, at) in &mut self.set_aside {
            let (quota, left) = (model.quota, model.usage(*at, self.favour));
            if self.favour == Favour::Key {
                self.added_to.push(quota);
            } else if model.usage(first, self.favour) != 0 {
                let most = left.max(u128::from(quota.limit()) * quota.parts());
                let parts = permits.saturating_mul(quota.parts()).saturating_add(left).min(most);
                (model.spends, *at) = (vec![Spend { at: now, parts }], now);
            }
        }
    }

    pub(crate) fn clear(&mut self) {
        self.model.spends.clear();
        self.set_aside.clear();
    }

    pub(crate) fn is_idle(&self, now: Time) -> bool {
        self.model.usage(now, self.favour) == 0
    }

    pub(crate) fn is_wholly_idle(&self, now: Time) -> bool {
        self.is_idle(now) && self.set_aside.iter().all(|(it, _)| it.usage(now, self.favour) == 0)
    }

    /// Returns whether the usage that the key had has been set aside.
    pub(crate) fn change(&mut self, to: Quota, now: Time) -> bool {
        let (favour, from) = (self.favour, self.model.quota);
        self.add_spending(now);
        self.added_to.retain(|quota| !is_same(*quota, from));
        // A window remembers only its limit's worth of what it was charged.
        let is_window = from.still_counts(now, now).is_some();
        let left =
            if is_window { self.model.carried(from, now, favour) } else { self.model.clone() };
        self.set_aside.push((left, now));
        self.set_aside.retain(|(model, _)| model.usage(now, favour) != 0);

        let straight_there = |(model, at): &(Model, Time)| match is_same(model.quota, to) {
            true => model.spends.clone(),
            false if self.added_to.contains(&model.quota) => Vec::new(),
            false => model.carried(to, *at, favour).spends,
        };
        let routes: Vec<_> = self.set_aside.iter().map(straight_there).collect();
        let spends = match keeps_ages(&to) {
            true => envelope(&routes),
            false => routes.into_iter().max_by_key(|it| to.in_use(it, now)).unwrap_or_default(),
        };
        self.model = Model { quota: to, spends };

        self.set_aside.retain(|(model, at)| {
            !is_same(model.quota, to) && (favour == Favour::Limiter || is_lost(model, *at, &to))
        });
        self.set_aside.iter().any(|(model, _)| model.quota == from)
    }
}

/// The fewest spends that have, since any instant, as many parts as each of `routes` has.
fn envelope(routes: &[Vec<Spend>]) -> Vec<Spend> {
    let since = |time: Time| {
        let total = |route: &Vec<Spend>| -> u128 {
            route.iter().filter(|spend| spend.at >= time).map(|spend| spend.parts).sum()
        };
        routes.iter().map(total).max().unwrap_or(0)
    };
    let mut times: Vec<_> = routes.iter().flatten().map(|spend| spend.at).collect();
    times.sort_unstable();
    times.dedup();
    times.into_iter().map(|at| Spend { at, parts: since(at) - since(at + 1) }).collect()
}

/// Whether `to` has no room for a usage, or may give any of it back sooner.
fn is_lost(model: &Model, at: Time, to: &Quota) -> bool {
    let from = &model.quota;
    let permits = model.usage(at, Favour::Key).div_ceil(from.parts());
    let is_no_faster = match (keeps_ages(from), keeps_ages(to)) {
        (true, true) => span(to) >= span(from),
        (false, false) => {
            let gain = |quota: &Quota| u128::from(quota.gain().max(1));
            let is_one_step = permits <= gain(from) && to.period == from.period;
            gain(to) * from.period <= gain(from) * to.period || is_one_step
        }
        _ => false,
    };
    let fits = permits <= from.limit().min(to.limit()).into();
    !(fits && is_no_faster && instants(from) == instants(to))
}

/// When permits can return: so many times in a period, from an offset. `None` is at any time.
fn instants(quota: &Quota) -> Option<(u128, Time, Time)> {
    let times = match quota.kind {
        Kind::Gcra { .. } | Kind::SmoothBucket { .. } | Kind::SlidingLog => return None,
        Kind::SlidingWindow { segments, .. } => segments.into(),
        Kind::SteppedBucket { .. } | Kind::FixedWindow => 1,
    };
    (times < quota.period).then_some((times, quota.period, quota.offset % quota.period))
}

/// For how many of those instants a window counts a permit.
fn span(quota: &Quota) -> u128 {
    match quota.kind {
        Kind::SlidingWindow { segments, strict } => u128::from(segments) + u128::from(strict),
        _ => quota.period,
    }
}
