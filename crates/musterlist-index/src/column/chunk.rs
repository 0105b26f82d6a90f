//! A run of a column's distinct values, with their texts side by side.

use std::cmp::Ordering;

use musterlist_api::Comparable;

use crate::needle::Needle;
use crate::prefetch::prefetch;
use crate::row_list::count_before;
use crate::texts::make_room;

/// The top bit of a packed field, which no offset or row id needs.
const FLAG: u32 = 1 << 31;
/// How many of a text's bytes are in its [`key`].
pub(super) const TEXT_BYTES_IN_KEY: usize = 6;

/// The rows that have a value.
#[derive(Clone, Copy)]
pub(super) enum Postings {
    /// Only the row with this id, which needs no list.
    Single(u32),
    /// The rows in the column's posting list with this number.
    List(u32),
}

/// A distinct value, in 16 bytes: many a key has one for each server.
#[derive(Clone, Copy)]
pub(super) struct DistinctValue {
    /// Its [`key`]. Two values tie in the order just when these are equal, which no NaNs are.
    pub(super) number: f64,
    /// Where its text ends in the chunk's, with [`FLAG`] set if it was written as a float.
    end: u32,
    /// A row id or, with [`FLAG`] set, the number of a posting list.
    postings: u32,
}

impl DistinctValue {
    #[inline]
    pub(super) fn postings(self) -> Postings {
        match self.postings & FLAG {
            0 => Postings::Single(self.postings),
            _ => Postings::List(self.postings & !FLAG),
        }
    }

    pub(super) fn set_postings(&mut self, postings: Postings) {
        self.postings = match postings {
            Postings::Single(row_id) => row_id,
            Postings::List(number) => number | FLAG,
        };
    }

    #[inline]
    fn end(self) -> usize {
        (self.end & !FLAG) as usize
    }
}

#[derive(Clone, Default)]
pub(super) struct Chunk {
    pub(super) distinct_values: Vec<DistinctValue>,
    text: String,
    /// The last value's [`key`], so that choosing a chunk reads none.
    pub(super) last_key: f64,
    /// How many rows have these values.
    pub(super) row_count: usize,
}

impl Chunk {
    pub(super) const MAX: usize = 128;

    #[inline]
    pub(super) fn value(&self, index: usize) -> Comparable<'_> {
        let distinct = self.distinct_values[index];
        Comparable {
            folded: &self.text[self.start(index)..distinct.end()],
            number: (!distinct.number.is_nan()).then_some(distinct.number),
            is_float: distinct.end & FLAG != 0,
        }
    }

    /// How many bytes the values' texts have.
    pub(super) fn text_len(&self) -> usize {
        self.text.len()
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        self.distinct_values[..index].last().map_or(0, |distinct| distinct.end())
    }

    /// Visits each value, and says whether its text contains `needle`.
    #[inline]
    pub(super) fn search(&self, needle: &Needle<'_>, mut visit: impl FnMut(DistinctValue, bool)) {
        let mut start = 0;
        for &distinct in &self.distinct_values {
            visit(distinct, needle.is_in(self.text.as_bytes(), start..distinct.end()));
            start = distinct.end();
        }
    }

    pub(super) fn prefetch_values(&self) {
        prefetch(&self.distinct_values);
    }

    pub(super) fn prefetch_texts(&self) {
        prefetch(self.text.as_bytes());
    }

    /// Whether all of this chunk comes before `value`, whose [`key`] is `key`.
    #[inline]
    pub(super) fn is_before(&self, key: f64, value: Comparable<'_>) -> bool {
        let rest = || compare_rest(self.value(self.distinct_values.len() - 1), value);
        self.last_key.total_cmp(&key).then_with(rest).is_lt()
    }

    /// The index at which `value` is, or belongs.
    pub(super) fn find(&self, key: f64, value: Comparable<'_>) -> Result<usize, usize> {
        let is_lower = |distinct: &DistinctValue| distinct.number.total_cmp(&key).is_lt();
        let mut low = count_before(&self.distinct_values, is_lower);
        let mut high = self.distinct_values.len();
        // Only values that share their key, such as texts that begin alike, need more of a search.
        if self.distinct_values.get(low).is_none_or(|next| next.number.total_cmp(&key).is_gt()) {
            return Err(low);
        }
        if self.distinct_values.get(low + 1).is_none_or(|next| next.number.total_cmp(&key).is_gt())
        {
            high = low + 1;
        }
        while low < high {
            let middle = low.midpoint(high);
            let rest = || compare_rest(self.value(middle), value);
            match self.distinct_values[middle].number.total_cmp(&key).then_with(rest) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// The index of the first value that is not `before`.
    pub(super) fn seek(&self, before: impl Fn(Comparable<'_>) -> bool) -> usize {
        self.distinct_values.partition_point(|distinct| {
            before(
                self.value(
                    self.distinct_values.element_offset(distinct).expect("it is one of them"),
                ),
            )
        })
    }

    pub(super) fn insert(&mut self, index: usize, value: Comparable<'_>, row_id: u32) {
        let start = self.start(index);
        let length = value.folded.len();
        make_room(&mut self.text, length);
        self.text.insert_str(start, value.folded);
        for later in &mut self.distinct_values[index..] {
            later.end += length as u32;
        }
        if self.distinct_values.len() == self.distinct_values.capacity() {
            // Growing by a quarter wastes less than doubling, and a chunk is cheap to move.
            self.distinct_values.reserve_exact(self.distinct_values.len() / 4 + 1);
        }
        let end = (start + length) as u32 | if value.is_float { FLAG } else { 0 };
        self.distinct_values
            .insert(index, DistinctValue { number: key(value), end, postings: row_id });
        self.update_last_key();
    }

    pub(super) fn remove(&mut self, index: usize) {
        let removed = self.distinct_values.remove(index);
        let text = self.start(index)..removed.end();
        for later in &mut self.distinct_values[index..] {
            later.end -= text.len() as u32;
        }
        self.text.drain(text);
        self.update_last_key();
        make_room(&mut self.text, 0);
        if self.distinct_values.len() * 4 < self.distinct_values.capacity() {
            self.distinct_values.shrink_to_fit();
        }
    }

    /// Moves out the upper half, given how many rows a value has.
    pub(super) fn split(&mut self, row_count: impl Fn(DistinctValue) -> usize) -> Self {
        let start = self.start(Self::MAX / 2);
        let mut distinct_values = self.distinct_values.split_off(Self::MAX / 2);
        for moved in &mut distinct_values {
            moved.end -= start as u32;
        }
        let row_count = distinct_values.iter().copied().map(row_count).sum();
        let upper = Self {
            distinct_values,
            text: self.text.split_off(start),
            last_key: self.last_key,
            row_count,
        };
        self.update_last_key();
        self.row_count -= row_count;
        self.distinct_values.shrink_to_fit();
        self.text.shrink_to_fit();
        upper
    }

    pub(super) fn append(&mut self, upper: &Self) {
        let start = self.text.len() as u32;
        self.distinct_values.extend(
            upper.distinct_values.iter().map(|&old| DistinctValue { end: old.end + start, ..old }),
        );
        self.text.push_str(&upper.text);
        self.row_count += upper.row_count;
        self.update_last_key();
    }

    fn update_last_key(&mut self) {
        self.last_key = self.distinct_values.last().map_or(0.0, |distinct| distinct.number);
    }
}

/// A value's number or, for a text, a NaN that carries its first bytes. By `total_cmp` these
/// sort as ranks do, so few comparisons have to read a text.
pub(super) fn key(value: Comparable<'_>) -> f64 {
    value.number.unwrap_or_else(|| {
        let mut bytes = [0x7F, 0xF8, 0, 0, 0, 0, 0, 0];
        for (to, from) in bytes[8 - TEXT_BYTES_IN_KEY..].iter_mut().zip(value.folded.bytes()) {
            *to = from;
        }
        f64::from_be_bytes(bytes)
    })
}

/// Orders values of one [`key`] by all else that a condition can tell apart.
#[inline]
fn compare_rest(left: Comparable<'_>, right: Comparable<'_>) -> Ordering {
    // By length first if one is empty: some `memcmp`s stall on an empty text's dangling pointer.
    let texts = match (left.folded.len(), right.folded.len()) {
        (1.., 1..) => left.folded.cmp(right.folded),
        (left, right) => left.cmp(&right),
    };
    texts.then(left.is_float.cmp(&right.is_float))
}
