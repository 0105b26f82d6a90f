//! What is kept for each row, whether its server is listed or not.

use std::hash::{BuildHasher, RandomState};

use fixedbitset::FixedBitSet;
use hashbrown::HashTable;
use musterlist_api::Row;
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use crate::addresses::Addresses;
use crate::bitset::set_row;
use crate::free_slots::FreeSlots;
use crate::names::NameIndex;
use crate::row_list::IdOrder;
use crate::tags::Tags;
use crate::texts::Texts;

#[derive(Default)]
pub(crate) struct RowStore {
    pub(crate) ids: Texts,
    pub(crate) id_order: IdOrder,
    pub(crate) names: NameIndex,
    pub(crate) players: Vec<u32>,
    pub(crate) with_players: FixedBitSet,
    pub(crate) updated_at: Vec<u64>,
    pub(crate) free_slots: FreeSlots,
    /// What a quick-join may take, which the rows do not show.
    pub(crate) free_seats: FreeSlots,
    pub(crate) addresses: Addresses,
    pub(crate) tags: Tags,
    /// `None` in a free row.
    rendered: Vec<Option<RenderedRow>>,
    by_id: HashTable<HashedRow>,
    hasher: RandomState,
    /// Row ids that were released, and are handed out again before any new one.
    free: Vec<u32>,
    /// How many times a row has been written, shown or hidden. It wraps around.
    change_count: u32,
    /// For each row, that count after its last change.
    changed_at: Vec<u32>,
}

/// A row as answers show it.
pub struct RenderedRow {
    /// The row's JSON.
    pub json: Box<RawValue>,
    /// The first half of that JSON's SHA-256. It stands for the row in a page's validator, so no host
    /// may be able to make a second row that has it.
    pub content_hash: [u8; 16],
}

impl RenderedRow {
    fn of(row: &Row) -> Self {
        let grown = to_raw_value(row).expect("a row has only string keys");
        let hash = Sha256::digest(grown.get());
        let content_hash = *hash.first_chunk().expect("SHA-256 has 32 bytes");
        // The copy has just the size that it needs, which a buffer that has grown may not.
        Self { json: grown.clone(), content_hash }
    }
}

/// A row id with the hash of its server id, so that growing the table reads no server ids.
struct HashedRow {
    row_id: u32,
    hash: u32,
}

impl RowStore {
    /// One more than the highest row id ever used.
    pub(crate) fn capacity(&self) -> usize {
        self.rendered.len()
    }

    #[inline]
    pub(crate) fn rendered(&self, row_id: u32) -> &RenderedRow {
        self.rendered[row_id as usize].as_ref().expect("the row is in use")
    }

    pub(crate) fn find(&self, id: &str) -> Option<u32> {
        let hash = self.hash(id);
        let is_it = |row: &HashedRow| row.hash == hash && self.ids.get(row.row_id) == id;
        self.by_id.find(widen(hash), is_it).map(|row| row.row_id)
    }

    pub(crate) fn has_free_seat(&self, row_id: u32) -> bool {
        self.free_seats.with_room().contains(row_id as usize)
    }

    /// Gives a new server id a row, which [`Self::write`] must then fill.
    pub(crate) fn allocate(&mut self, id: &str) -> u32 {
        let row_id = self.free.pop().unwrap_or_else(|| {
            self.rendered.push(None);
            self.players.push(0);
            self.updated_at.push(0);
            self.changed_at.push(0);
            self.rendered.len() as u32 - 1
        });
        let hash = self.hash(id);
        self.by_id.insert_unique(widen(hash), HashedRow { row_id, hash }, |row| widen(row.hash));
        self.ids.set(row_id, id);
        self.id_order.insert(row_id, |other| self.ids.get(other) < id);
        row_id
    }

    /// Frees a row. It must have left its partition, whose lists need its key in the id order.
    pub(crate) fn release(&mut self, row_id: u32, row: &Row) {
        let hash = widen(self.hash(self.ids.get(row_id)));
        if let Ok(entry) = self.by_id.find_entry(hash, |row| row.row_id == row_id) {
            entry.remove();
        }
        self.id_order.remove(row_id);
        self.names.remove(row_id);
        self.addresses.change(row_id, Some(row), None);
        self.tags.change(row_id, &row.tags, &[]);
        self.ids.set(row_id, "");
        self.rendered[row_id as usize] = None;
        self.free.push(row_id);
    }

    /// Puts `row` in the place of `old`, which is what the row held.
    pub(crate) fn write(&mut self, row_id: u32, old: Option<&Row>, row: &Row, updated_at: u64) {
        self.note_change(row_id);
        if old.is_none_or(|old| old.name != row.name) {
            if old.is_some() {
                self.names.remove(row_id);
            }
            self.names.insert(row_id, &row.name);
        }
        self.free_slots.set(row_id, row.free_slots());
        self.addresses.change(row_id, old, Some(row));
        self.tags.change(row_id, old.map_or(&[], |old| &old.tags), &row.tags);
        set_row(&mut self.with_players, row_id, row.players > 0);

        let row_id = row_id as usize;
        self.rendered[row_id] = Some(RenderedRow::of(row));
        self.players[row_id] = row.players;
        self.updated_at[row_id] = updated_at;
    }

    pub(crate) fn note_change(&mut self, row_id: u32) {
        self.change_count = self.change_count.wrapping_add(1);
        self.changed_at[row_id as usize] = self.change_count;
    }

    pub(crate) fn change_count(&self) -> u32 {
        self.change_count
    }

    /// The rows that have changed since [`Self::change_count`] was `count`. Once that has wrapped
    /// around, a few very old rows may be among them.
    pub(crate) fn changed_since(&self, count: u32) -> Vec<u32> {
        let changes = self.change_count.wrapping_sub(count);
        let is_recent = |at: u32| self.change_count.wrapping_sub(at) < changes;
        let rows = (0..).zip(&self.changed_at);
        rows.filter(|&(_, &at)| is_recent(at)).map(|(row_id, _)| row_id).collect()
    }

    /// An empty store that goes on counting changes, for the queries that are under way.
    pub(crate) fn successor(&self) -> Self {
        Self { change_count: self.change_count, ..Self::default() }
    }

    /// The JSON is the only copy of a row: reading it back is rare, and memory is not.
    pub(crate) fn row(&self, row_id: u32) -> Row {
        serde_json::from_str(self.rendered(row_id).json.get()).expect("we wrote this row ourselves")
    }

    fn hash(&self, id: &str) -> u32 {
        self.hasher.hash_one(id) as u32
    }
}

/// Repeats a 32-bit hash, because the table reads both ends of a 64-bit one.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
