//! Ready answers to "less than" at evenly spread numbers, so that a range costs one bitset and a
//! few values, however many distinct numbers it spans.

use fixedbitset::FixedBitSet;

use super::{Column, row_count};
use crate::bitset::set_row;

/// A range-encoded bitmap index over a column's numbers.
#[derive(Clone)]
pub(super) struct RangeBitmaps {
    /// These ascend by their limit, and the last limit is infinity.
    bounds: Vec<Bound>,
    /// After so many more changes the limits may no longer be evenly spread.
    changes_left: usize,
}

#[derive(Clone)]
pub(super) struct Bound {
    pub(super) limit: f64,
    /// The rows whose number is less than the limit.
    pub(super) below: FixedBitSet,
    /// The numbers from this on are nearer to this bound, counted in rows, than to the one before.
    middle: f64,
}

impl RangeBitmaps {
    pub(super) const MOST_BOUNDS: usize = 64;

    pub(super) fn new(column: &Column, capacity: usize) -> Self {
        let mut bounds = Vec::new();
        let mut below = FixedBitSet::with_capacity(capacity);
        let mut rows_since_bound = 0;
        let mut previous = f64::NAN;
        let mut middle = f64::NEG_INFINITY;
        let rows_a_bound = column.len / Self::MOST_BOUNDS;
        let distinct_values = column.chunks.iter().flat_map(|chunk| &chunk.distinct_values);
        for &distinct in distinct_values.take_while(|distinct| !distinct.number.is_nan()) {
            // A bound must not part two ways of writing one number, such as `2` and `2.0`.
            if rows_since_bound > rows_a_bound && distinct.number != previous {
                bounds.push(Bound { limit: distinct.number, below: below.clone(), middle });
                rows_since_bound = 0;
            }
            if rows_since_bound <= rows_a_bound / 2 {
                middle = distinct.number;
            }
            column.add_rows_to(distinct, &mut below);
            rows_since_bound += row_count(&column.posting_lists, distinct);
            previous = distinct.number;
        }
        bounds.push(Bound { limit: f64::INFINITY, below, middle });
        Self { bounds, changes_left: column.len }
    }

    /// Adds or removes a row, whose `number` is `None` if its value is a text.
    pub(super) fn update(&mut self, row_id: u32, number: Option<f64>, present: bool) {
        if let Some(number) = number {
            for bound in self.bounds.iter_mut().rev().take_while(|bound| number < bound.limit) {
                set_row(&mut bound.below, row_id, present);
            }
        }
        self.changes_left -= 1;
    }

    /// Whether so much has changed that the limits should be chosen anew.
    pub(super) fn needs_rebuild(&self) -> bool {
        self.changes_left == 0
    }

    /// The bound with the fewest rows between its limit and `number`, unless the column's start has
    /// fewer still.
    pub(super) fn nearest(&self, number: f64) -> Option<&Bound> {
        self.bounds[..self.bounds.partition_point(|bound| bound.middle < number)].last()
    }

    /// The rows that have a number.
    pub(super) fn numeric(&self) -> &FixedBitSet {
        &self.bounds[self.bounds.len() - 1].below
    }
}
