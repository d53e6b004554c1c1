//! Shares a table's memory between its key widths and its histories.
//!
//! Shards are never freed, so one width must not be able to take everything. Each account has a
//! small share of its own, and may draw seven eighths of what the others have left of the rest.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
    /// A hint that orders nothing, so it is not taken from the loom shim.
    is_tight: AtomicBool,
}

impl Budget {
    /// A budget of `total` bytes, of which the empty table has taken `fixed`.
    pub(super) fn new(total: usize, fixed: usize) -> Self {
        let free = total.saturating_sub(fixed);
        let share = free / 8 / ACCOUNTS;
        Self {
            fixed,
            share,
            pool: free - share * ACCOUNTS,
            spent: Mutex::new([0; ACCOUNTS]),
            is_tight: AtomicBool::new(false),
        }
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
        let total = spent[account].checked_add(bytes)?;
        (total <= self.allowance(account, &spent)).then(|| self.set(account, total, &mut spent))
    }

    pub(super) fn release(&self, account: usize, bytes: usize) {
        let mut spent = self.spent.lock();
        self.set(account, spent[account] - bytes, &mut spent);
    }

    fn allowance(&self, account: usize, spent: &[usize; ACCOUNTS]) -> usize {
        let drawn = |spent: usize| spent.saturating_sub(self.share);
        let by_others = spent.iter().copied().map(drawn).sum::<usize>() - drawn(spent[account]);
        self.share + (self.pool - by_others) / 8 * 7
    }

    fn set(&self, account: usize, total: usize, spent: &mut [usize; ACCOUNTS]) {
        spent[account] = total;
        let is_tight = spent[HISTORIES] > self.allowance(HISTORIES, spent) / 4 * 3;
        if is_tight != self.is_tight() {
            self.is_tight.store(is_tight, Relaxed);
        }
    }

    /// Whether histories have used three quarters of their room. The rest is for keys that are
    /// already in the table, so new keys must wait.
    #[inline(always)]
    pub(super) fn is_tight(&self) -> bool {
        self.is_tight.load(Relaxed)
    }

    pub(super) fn spent(&self) -> usize {
        self.fixed + self.spent.lock().iter().sum::<usize>()
    }
}
