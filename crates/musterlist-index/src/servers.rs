//! What is kept for each slot, whether its server is listed or not.

use std::hash::{BuildHasher, RandomState};

use fixedbitset::FixedBitSet;
use hashbrown::HashTable;
use musterlist_api::Row;

use crate::list::Labels;
use crate::names::Names;
use crate::texts::Texts;

#[derive(Default)]
pub(crate) struct Servers {
    pub(crate) ids: Texts,
    pub(crate) labels: Labels,
    pub(crate) names: Names,
    pub(crate) players: Vec<u32>,
    pub(crate) updated_at: Vec<u64>,
    pub(crate) has_slots: FixedBitSet,
    /// Empty in a free slot.
    pub(crate) json: Vec<Box<[u8]>>,
    /// Each slot with its id's hash, so that growing the table reads no ids.
    by_id: HashTable<(u32, u32)>,
    hasher: RandomState,
    free: Vec<u32>,
}

impl Servers {
    /// One more than the highest slot ever used.
    pub(crate) fn capacity(&self) -> usize {
        self.json.len()
    }

    pub(crate) fn find(&self, id: &str) -> Option<u32> {
        let hash = self.hash(id);
        let is_it = |&(slot, known): &(u32, u32)| known == hash && self.ids.get(slot) == id;
        self.by_id.find(widen(hash), is_it).map(|&(slot, _)| slot)
    }

    /// Gives a new id a slot.
    pub(crate) fn admit(&mut self, id: &str) -> u32 {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.json.push(Box::default());
            self.players.push(0);
            self.updated_at.push(0);
            self.has_slots.grow(self.json.len());
            self.json.len() as u32 - 1
        });
        let hash = self.hash(id);
        self.by_id.insert_unique(widen(hash), (slot, hash), |&(_, hash)| widen(hash));
        self.ids.set(slot, id);
        self.labels.insert(slot, |other| self.ids.get(other) < id);
        slot
    }

    pub(crate) fn release(&mut self, slot: u32) {
        let hash = widen(self.hash(self.ids.get(slot)));
        if let Ok(entry) = self.by_id.find_entry(hash, |&(known, _)| known == slot) {
            entry.remove();
        }
        self.labels.remove(slot);
        self.names.remove(slot);
        self.ids.set(slot, "");
        self.json[slot as usize] = Box::default();
        self.free.push(slot);
    }

    pub(crate) fn store(&mut self, slot: u32, row: &Row, updated_at: u64) {
        let slot = slot as usize;
        let mut json = Vec::with_capacity(1000);
        serde_json::to_writer(&mut json, row).expect("a row has only string keys");
        if self.json[slot].len() == json.len() {
            self.json[slot].copy_from_slice(&json);
        } else {
            self.json[slot] = json.as_slice().into();
        }
        self.players[slot] = row.players;
        self.updated_at[slot] = updated_at;
        self.has_slots.set(slot, row.has_slots());
    }

    /// The JSON is the only copy of a row: reading it back is rare, and memory is not.
    pub(crate) fn row(&self, slot: u32) -> Row {
        serde_json::from_slice(&self.json[slot as usize]).expect("we wrote this row ourselves")
    }

    fn hash(&self, id: &str) -> u32 {
        self.hasher.hash_one(id) as u32
    }
}

/// The table reads both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
