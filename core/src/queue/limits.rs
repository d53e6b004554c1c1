//! The limits that a waiter needs, in a form that queues can compare.

/// Stands for one key of one limiter. A key's part is hashed with its limiter's secret seed.
pub type Fingerprint = u64;

/// The first few of a waiter's limits. Leaving one out costs only wake-ups.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    fingerprints: [Fingerprint; 4],
    len: usize,
}

impl Limits {
    pub(crate) fn add(&mut self, limit: Fingerprint) {
        if let Some(free) = self.fingerprints.get_mut(self.len) {
            *free = limit;
            self.len += 1;
        }
    }

    pub(super) fn contains(&self, limit: Fingerprint) -> bool {
        self.fingerprints[..self.len].contains(&limit)
    }

    pub(super) fn shared_with(&self, other: &Self) -> Self {
        let mut shared = Self::default();
        for &limit in self.fingerprints[..self.len].iter().filter(|&&it| other.contains(it)) {
            shared.add(limit);
        }
        shared
    }
}
