//! Finds reservations by one of their texts, without keeping a copy of it.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::moment::Moment;

/// The hashes of texts, each with the moment that names a reservation. So growing the table reads no
/// text, which would hold up a request for as long as there are reservations.
#[derive(Default)]
pub(crate) struct ReservationLookup {
    pairs: HashTable<(u64, Moment)>,
    hasher: RandomState,
}

impl ReservationLookup {
    pub(crate) fn insert(&mut self, text: &str, key: Moment) {
        let hash = self.hasher.hash_one(text);
        self.pairs.insert_unique(hash, (hash, key), |&(hash, _)| hash);
    }

    pub(crate) fn remove(&mut self, text: &str, key: Moment) {
        if let Ok(pair) = self.pairs.find_entry(self.hasher.hash_one(text), |pair| pair.1 == key) {
            pair.remove();
        }
    }

    /// Every reservation that was inserted with `text`, and very seldom another.
    pub(crate) fn candidates(&self, text: &str) -> impl Iterator<Item = Moment> + use<'_> {
        let hash = self.hasher.hash_one(text);
        self.pairs.iter_hash(hash).filter(move |pair| pair.0 == hash).map(|&(_, key)| key)
    }
}
