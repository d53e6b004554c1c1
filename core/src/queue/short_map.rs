//! As much of an ordered map as a queue needs, without an allocator.

use super::MAX_WAITERS;

/// The entries come first, in the order of their keys.
pub(super) struct ShortMap<K, V>([Option<(K, V)>; MAX_WAITERS]);

impl<K, V> Default for ShortMap<K, V> {
    fn default() -> Self {
        Self([const { None }; MAX_WAITERS])
    }
}

impl<K: Ord, V> ShortMap<K, V> {
    pub(super) fn len(&self) -> usize {
        self.iter().count()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0[0].is_none()
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.0.iter().flatten().map(|(key, value)| (key, value))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.0.iter_mut().flatten().map(|(key, value)| (&*key, value))
    }

    pub(super) fn get_mut(&mut self, wanted: &K) -> Option<&mut V> {
        self.iter_mut().find_map(|(key, value)| (key == wanted).then_some(value))
    }

    /// The key must be new, and there must be room for it.
    pub(super) fn insert(&mut self, key: K, value: V) {
        let index = self.iter().take_while(|&(other, _)| *other < key).count();
        self.0[index..].rotate_right(1);
        self.0[index] = Some((key, value));
    }

    pub(super) fn remove(&mut self, wanted: &K) -> Option<V> {
        let index = self.iter().position(|(key, _)| key == wanted)?;
        let (_, value) = self.0[index].take()?;
        self.0[index..].rotate_left(1);
        Some(value)
    }
}
