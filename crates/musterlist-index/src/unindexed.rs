//! The rows that have a meta key and are not in its column, since the columns were out of memory.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

/// Finds the rows that may have a key, in about 14 bytes for each pair. Their JSON has the rest.
#[derive(Default)]
pub(crate) struct Unindexed {
    /// The hash of a key, and a row that has it.
    pairs: BTreeSet<(u32, u32)>,
    /// Once for each further key of one row that has the same hash.
    repeats: Vec<(u32, u32)>,
    hasher: RandomState,
}

impl Unindexed {
    pub(crate) fn insert(&mut self, key: &str, row_id: u32) {
        let pair = (self.hash(key), row_id);
        if !self.pairs.insert(pair) {
            self.repeats.push(pair);
        }
    }

    /// The pair must have been inserted.
    pub(crate) fn remove(&mut self, key: &str, row_id: u32) {
        let pair = (self.hash(key), row_id);
        match self.repeats.iter().position(|&repeat| repeat == pair) {
            Some(position) => _ = self.repeats.swap_remove(position),
            None => _ = self.pairs.remove(&pair),
        }
    }

    /// Every row that was inserted with `key`, and very seldom another.
    pub(crate) fn rows(&self, key: &str) -> impl Iterator<Item = u32> + use<'_> {
        let hash = if self.is_empty() { 0 } else { self.hash(key) };
        self.pairs.range((hash, 0)..=(hash, u32::MAX)).map(|&(_, row_id)| row_id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    fn hash(&self, key: &str) -> u32 {
        self.hasher.hash_one(key) as u32
    }
}

#[test]
fn a_row_stays_until_the_last_of_its_keys_with_one_hash_has_gone() {
    let mut unindexed = Unindexed::default();
    (0..2).for_each(|_| unindexed.insert("key", 7));
    unindexed.remove("key", 7);
    assert!(unindexed.rows("key").eq([7]));
    unindexed.remove("key", 7);
    assert!(unindexed.is_empty());
}
