//! Whom a second configuration would newly refuse, or free.

use super::ranking::Ranking;
use super::report::ChangeReport;
use super::tally::Tally;

#[derive(Default)]
pub(super) struct Change {
    refused: Ranking,
    freed: Ranking,
}

impl Change {
    /// Both have just decided the same request.
    pub(super) fn count(&mut self, before: &Tally, after: &Tally) {
        let (ranking, refuser, id) = match (before.last_denied, after.last_denied) {
            (None, Some(id)) => (&mut self.refused, after, id),
            (Some(id), None) => (&mut self.freed, before, id),
            _ => return,
        };
        ranking.count(id, || refuser.denied.get(id).clone());
    }

    pub(super) fn finish(self) -> ChangeReport {
        ChangeReport { newly_refused: self.refused.finish(), freed: self.freed.finish() }
    }
}
