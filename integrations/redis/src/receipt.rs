//! Proof of an admission.

use std::fmt;
use std::sync::Arc;

use ratecore::AnyAlgorithm;

use crate::fallback::LocalReceipt;
use crate::format::Id;
use crate::limit::Limit;
use crate::rules::{SharedAdmission, Verb};

/// The right to refund or settle one admission, once. Dropping it keeps the permits spent.
pub struct Receipt {
    pub(crate) limit: Arc<Limit>,
    pub(crate) id: Id,
    /// The quota that the request came under.
    pub(crate) plan: AnyAlgorithm,
    pub(crate) cost: u64,
    pub(crate) payment: Charged,
}

pub(crate) enum Charged {
    Shared(SharedAdmission),
    Local(Box<LocalReceipt>),
    Nothing,
}

impl Receipt {
    /// Returns the admission's permits, except any that have already refilled. It is
    /// [`settle`](Self::settle) for a cost of zero, and says whether anything came back.
    pub fn refund(self) -> impl Future<Output = bool> + Send {
        let returned = self.settle(0);
        async move { returned.await != 0 }
    }

    /// Corrects the admission to its real `cost`. That starts at once, and the future says how many
    /// permits are known to have come back.
    ///
    /// It never creates permits. Nothing comes back after a reset or a change of quota, and a
    /// refund is not sent again if Redis may have had it.
    pub fn settle(self, cost: u64) -> impl Future<Output = u64> + Send {
        let Self { limit, id, plan, cost: estimate, payment } = self;
        let (mut returned, mut refund, mut charge) = (0, None, None);
        match payment {
            Charged::Local(receipt) => {
                returned = limit.fallback.settle(id, *receipt, (estimate, cost));
                limit.keep_writing_back();
            }
            _ if cost > estimate => {
                charge =
                    Some(limit.charge((id, limit.rules(id, Some(&plan))), cost - estimate, false));
            }
            Charged::Shared(admitted) if cost < estimate => {
                let verb = Verb::Refund(Box::new(admitted), estimate - cost);
                refund = Some(limit.submit(id, limit.rules(id, Some(&plan)), verb));
            }
            _ => {}
        }
        async move {
            if let Some(charge) = charge {
                let _ = charge.await;
            }
            let Some(refund) = refund else { return returned };
            refund.await.map_or(0, |effect| effect.returned)
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
