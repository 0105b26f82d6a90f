//! How much room each server has.

use fixedbitset::FixedBitSet;

use crate::bitset::{intersect, set_row};

/// Parties up to this size are common enough to have a bitset each.
const LARGEST_PARTY: usize = 8;

#[derive(Default)]
pub(crate) struct FreeSlots {
    /// By row id.
    counts: Vec<u32>,
    /// At `n`, the rows with more than `n` free slots.
    more_than: [FixedBitSet; LARGEST_PARTY],
}

impl FreeSlots {
    pub(crate) fn get(&self, row_id: u32) -> u32 {
        self.counts.get(row_id as usize).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, row_id: u32, free: u32) {
        let position = row_id as usize;
        if position >= self.counts.len() {
            self.counts.resize(position + 1, 0);
        }
        let old = std::mem::replace(&mut self.counts[position], free);
        let between = old.min(free) as usize..old.max(free) as usize;
        for rows in self.more_than.iter_mut().take(between.end).skip(between.start) {
            set_row(rows, row_id, free > old);
        }
    }

    /// The rows with any room.
    pub(crate) fn with_room(&self) -> &FixedBitSet {
        &self.more_than[0]
    }

    /// Keeps the rows with room for `party`, which is at least 1.
    pub(crate) fn retain_fitting(&self, party: u32, rows: &mut FixedBitSet) {
        intersect(rows, &self.more_than[LARGEST_PARTY.min(party as usize) - 1]);
        if party as usize > LARGEST_PARTY {
            let blocks = self.counts.chunks(usize::BITS as usize);
            for (bits, counts) in rows.as_mut_slice().iter_mut().zip(blocks) {
                let fitting =
                    counts.iter().enumerate().map(|(bit, &free)| usize::from(free >= party) << bit);
                *bits &= fitting.sum::<usize>();
            }
        }
    }
}
