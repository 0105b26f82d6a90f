//! Ready answers to "less than" at evenly spread numbers, so that a range costs one bitset and a
//! few values, however many distinct numbers it spans.

use fixedbitset::FixedBitSet;

use super::{Column, size};

const BANDS: usize = 32;

#[derive(Clone)]
pub(super) struct Bands {
    /// Ascending cuts, each with the slots whose number is less. The last is infinity.
    cuts: Vec<(f64, FixedBitSet)>,
    /// After so many more changes the cuts may no longer be evenly spread.
    life: usize,
}

impl Bands {
    pub(super) fn new(column: &Column, capacity: usize) -> Self {
        let mut cuts = Vec::new();
        let mut below = FixedBitSet::with_capacity(capacity);
        let (mut uncut, mut previous) = (0, f64::NAN);
        let entries = column.chunks.iter().flat_map(|chunk| &chunk.entries);
        for &entry in entries.take_while(|entry| !entry.number.is_nan()) {
            if uncut > column.len / BANDS && entry.number != previous {
                cuts.push((entry.number, below.clone()));
                uncut = 0;
            }
            column.mark(entry, &mut below);
            uncut += size(&column.groups, entry);
            previous = entry.number;
        }
        cuts.push((f64::INFINITY, below));
        Self { cuts, life: column.len }
    }

    /// Follows a change, and says whether the cuts are still worth keeping.
    pub(super) fn follow(&mut self, slot: u32, number: Option<f64>, present: bool) -> bool {
        let is_above = |cut: f64| number.is_some_and(|number| number < cut);
        for (_, below) in self.cuts.iter_mut().rev().take_while(|(cut, _)| is_above(*cut)) {
            below.grow(slot as usize + 1);
            below.set(slot as usize, present);
        }
        self.life -= 1;
        self.life > 0
    }

    /// The highest cut that is at most `number`.
    pub(super) fn floor(&self, number: f64) -> Option<&(f64, FixedBitSet)> {
        self.cuts[..self.cuts.partition_point(|(cut, _)| *cut <= number)].last()
    }

    /// The slots that have a number.
    pub(super) fn numeric(&self) -> &FixedBitSet {
        &self.cuts[self.cuts.len() - 1].1
    }
}
