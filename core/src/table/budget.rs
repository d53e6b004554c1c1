//! Shares a table's memory between its key widths and its histories.
//!
//! Shards are never freed, so one width must not be able to take everything. Each account has a
//! small share of its own, and may draw seven eighths of what the others have left of the rest.

use crate::key::WIDTHS;
use crate::sync::Mutex;

/// The account after those of the widths. Overrides draw on it too.
pub(super) const HISTORIES: usize = WIDTHS.len();
const ACCOUNTS: usize = HISTORIES + 1;

pub(super) struct Budget {
    fixed: usize,
    share: usize,
    pool: usize,
    spent: Mutex<[usize; ACCOUNTS]>,
}

impl Budget {
    /// A budget of `total` bytes, of which the empty table has taken `fixed`.
    pub(super) fn new(total: usize, fixed: usize) -> Self {
        let free = total.saturating_sub(fixed);
        let share = free / 8 / ACCOUNTS;
        Self { fixed, share, pool: free - share * ACCOUNTS, spent: Mutex::new([0; ACCOUNTS]) }
    }

    /// Calls `allocate` if the account can afford `bytes`, and charges them if that succeeds.
    pub(super) fn pay<T>(
        &self,
        account: usize,
        bytes: usize,
        allocate: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        self.claim(account, bytes)?;
        allocate().or_else(|| {
            self.release(account, bytes);
            None
        })
    }

    fn claim(&self, account: usize, bytes: usize) -> Option<()> {
        let mut spent = self.spent.lock();
        let drawn = |spent: usize| spent.saturating_sub(self.share);
        let by_others = spent.iter().copied().map(drawn).sum::<usize>() - drawn(spent[account]);
        let total = spent[account].checked_add(bytes)?;
        (drawn(total) <= (self.pool - by_others) / 8 * 7).then(|| spent[account] = total)
    }

    pub(super) fn release(&self, account: usize, bytes: usize) {
        self.spent.lock()[account] -= bytes;
    }

    pub(super) fn spent(&self) -> usize {
        self.fixed + self.spent.lock().iter().sum::<usize>()
    }
}
