//! One field of many servers: its distinct values in order, each with the rows that have it.
//!
//! The same structure filters, sorts and counts. Its size follows the values stored: a bitset
//! exists only beside a list of rows that is about as large.

mod backlog;
mod chunk;
mod facet;
mod filter;
mod range_bitmaps;
mod scan;

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, ValueCount};
use prefetch_index::prefetch_index;

use self::backlog::Backlog;
use self::chunk::{Chunk, DistinctValue, Postings};
pub(crate) use self::facet::fits_facet;
pub(crate) use self::filter::ContainsSearch;
use self::range_bitmaps::RangeBitmaps;
use crate::bitset::{set_row, unite};
use crate::row_list::{Position, RowList};
use crate::row_store::RowStore;

#[derive(Clone, Default)]
pub(crate) struct Column {
    /// The distinct values in order, numbers before texts. No chunk is empty.
    chunks: Vec<Chunk>,
    /// Those that are not in use are empty, and their numbers are in `free_lists`.
    posting_lists: Vec<PostingList>,
    free_lists: Vec<u32>,
    /// How many posting lists have a spelling.
    spelled_lists: usize,
    /// How many distinct values there are.
    distinct_count: usize,
    /// How many bytes their texts have.
    text_len: usize,
    /// How many rows have a value.
    len: usize,
    /// The rows that have a value.
    present: CachedBitset,
    /// Made by the first range query, and then kept up to date.
    range_bitmaps: OnceLock<Box<RangeBitmaps>>,
    /// Made by a summary, and dropped by any change.
    facet: OnceLock<Box<[ValueCount]>>,
    /// While this is here, it takes the new values, which are in none of the above.
    backlog: Option<Box<Backlog>>,
}

/// The two or more rows that share a value.
#[derive(Clone, Default)]
struct PostingList {
    row_ids: RowList,
    bitset: CachedBitset,
    /// The value as one of them sent it, if it may be shown in a facet.
    spelling: Option<Box<str>>,
}

/// A set of rows as a bitset too, while it is dense enough to pay for one.
#[derive(Clone, Default)]
struct CachedBitset(Option<Box<FixedBitSet>>);

impl CachedBitset {
    /// Adds a row to, or removes it from, a set that now has `len` rows.
    fn update(&mut self, row_id: u32, present: bool, len: usize, capacity: usize) {
        let Some(bits) = &mut self.0 else { return };
        // The bitset goes at half the density at which it comes, so that a set on the threshold
        // does not rebuild it at every change.
        if len * 128 < capacity {
            self.0 = None;
        } else {
            set_row(bits, row_id, present);
        }
    }

    /// Whether a set of `len` rows has no bitset, and is dense enough for one.
    fn needs_building(&self, len: usize, capacity: usize) -> bool {
        self.0.is_none() && len >= 16 && len * 64 >= capacity
    }
}

/// A value that is compared as a number alone.
pub(crate) fn number(number: u64) -> Comparable<'static> {
    Comparable { folded: "", number: Some(number as f64), is_float: false }
}

/// A value that is compared as a text alone.
pub(crate) fn text(text: &str) -> Comparable<'_> {
    Comparable { folded: text, number: None, is_float: false }
}

impl Column {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// About the most memory that it takes, in an index of `capacity` rows.
    pub(crate) fn bytes(&self, capacity: usize) -> usize {
        let range_bitmaps = match self.deserves_range_bitmaps(capacity) {
            true => self.distinct_count.min(RangeBitmaps::MOST_BOUNDS + 1) * capacity / 8,
            false => 0,
        };
        // These are rounded up from the sizes of the types, and what allocating them wastes.
        let lists = self.posting_lists.capacity() * 80 + self.posting_lists.len() * 32;
        let spellings = self.spelled_lists * 64;
        let values = self.distinct_count * 20 + self.text_len * 5 / 4;
        let backlog = self.backlog.as_ref().map_or(0, |backlog| backlog.most_bytes());
        400 + lists + spellings + values + self.len * 10 + range_bitmaps + backlog
    }

    /// Whether `row_id` has been given `value`.
    pub(crate) fn has(&self, row_id: u32, value: Comparable<'_>, store: &RowStore) -> bool {
        match self.distinct_value(value).map(DistinctValue::postings) {
            Some(Postings::Single(only)) => only == row_id,
            Some(Postings::List(number)) => {
                self.posting_lists[number as usize].row_ids.contains(row_id, &store.id_order)
            }
            None => false,
        }
    }

    /// Whether several rows have `value`, so that one more takes next to no memory.
    pub(crate) fn is_shared(&self, value: Comparable<'_>) -> bool {
        matches!(self.distinct_value(value).map(DistinctValue::postings), Some(Postings::List(_)))
    }

    fn distinct_value(&self, value: Comparable<'_>) -> Option<DistinctValue> {
        let (at, found) = (!self.chunks.is_empty()).then(|| self.find(value))?;
        Some(self.chunks[at].distinct_values[found.ok()?])
    }

    /// A sparse column cannot pay for dozens of bitsets.
    fn deserves_range_bitmaps(&self, capacity: usize) -> bool {
        self.present.0.is_some() && self.len >= 256 && self.len * 8 >= capacity
    }

    /// Gives `row_id`, which has no value, one. With a `spelling` it may be shown in a facet.
    pub(crate) fn insert(
        &mut self,
        row_id: u32,
        value: Comparable<'_>,
        spelling: Option<&str>,
        store: &RowStore,
    ) {
        if let Some(backlog) = &mut self.backlog {
            return backlog.push(row_id, value, spelling);
        }
        if self.chunks.is_empty() {
            self.chunks = vec![Chunk::default()];
        }
        let (at, found) = self.find(value);
        let (Ok(index) | Err(index)) = found;
        let chunk = &mut self.chunks[at];
        chunk.row_count += 1;
        if found.is_ok() {
            let number = match chunk.distinct_values[index].postings() {
                Postings::List(number) => number,
                Postings::Single(first) => self.new_posting_list(first, spelling, store),
            };
            self.chunks[at].distinct_values[index].set_postings(Postings::List(number));
            let list = &mut self.posting_lists[number as usize];
            list.row_ids.insert(row_id, &store.id_order);
            list.bitset.update(row_id, true, list.row_ids.len(), store.capacity());
            if list.bitset.needs_building(list.row_ids.len(), store.capacity()) {
                list.bitset.0 =
                    Some(Box::new(list.row_ids.iter().map(|row_id| row_id as _).collect()));
            }
        } else {
            self.distinct_count += 1;
            self.text_len += value.folded.len();
            chunk.insert(index, value, row_id);
            if chunk.distinct_values.len() == Chunk::MAX {
                let upper = chunk.split(|distinct| row_count(&self.posting_lists, distinct));
                self.chunks.insert(at + 1, upper);
            }
        }
        self.len += 1;
        self.update_derived(row_id, value, true, store);
    }

    /// Holds new values back from now on, if there are too many to stay in the processor's cache.
    /// Nothing but [`insert`](Self::insert) may then come before [`catch_up`](Self::catch_up).
    pub(crate) fn defer_if_large(&mut self) {
        if self.distinct_count >= Backlog::LEAST_VALUES {
            self.backlog.get_or_insert_default();
        }
    }

    /// Inserts the values that were held back.
    pub(crate) fn catch_up(&mut self, store: &RowStore) {
        if let Some(backlog) = self.backlog.take() {
            backlog.drain(|row_id, value, spelling| self.insert(row_id, value, spelling, store));
        }
    }

    /// Takes from `row_id` the value that it was given.
    pub(crate) fn remove(&mut self, row_id: u32, value: Comparable<'_>, store: &RowStore) {
        let (at, found) = self.find(value);
        let index = found.expect("a row's value is in its column");
        let chunk = &mut self.chunks[at];
        chunk.row_count -= 1;
        if let Postings::List(number) = chunk.distinct_values[index].postings() {
            let list = &mut self.posting_lists[number as usize];
            list.row_ids.remove(row_id, &store.id_order);
            list.bitset.update(row_id, false, list.row_ids.len(), store.capacity());
            if list.row_ids.len() == 1 {
                let last_row = list.row_ids.chunks()[0][0];
                chunk.distinct_values[index].set_postings(Postings::Single(last_row));
                if list.spelling.is_some() {
                    self.spelled_lists -= 1;
                }
                *list = PostingList::default();
                self.free_lists.push(number);
            }
        } else {
            self.distinct_count -= 1;
            self.text_len -= value.folded.len();
            chunk.remove(index);
            let left = chunk.distinct_values.len();
            if left == 0
                || (at > 0 && self.chunks[at - 1].distinct_values.len() + left <= Chunk::MAX / 2)
            {
                let rest = self.chunks.remove(at);
                if at > 0 {
                    self.chunks[at - 1].append(&rest);
                }
            }
        }
        self.len -= 1;
        self.update_derived(row_id, value, false, store);
        if self.free_lists.len() > self.distinct_count + 16 {
            self.compact_posting_lists();
        }
    }

    fn new_posting_list(&mut self, first: u32, spelling: Option<&str>, store: &RowStore) -> u32 {
        let mut list = PostingList { spelling: spelling.map(Box::from), ..PostingList::default() };
        list.row_ids.insert(first, &store.id_order);
        self.spelled_lists += usize::from(spelling.is_some());
        let number = self.free_lists.pop().unwrap_or_else(|| {
            if self.posting_lists.is_empty() {
                // A first push would make room for four lists, and many columns need only one.
                self.posting_lists.reserve_exact(1);
            }
            self.posting_lists.push(PostingList::default());
            self.posting_lists.len() as u32 - 1
        });
        self.posting_lists[number as usize] = list;
        number
    }

    /// Renumbers the posting lists that are in use and frees the rest. Without this, hosts could
    /// fill and empty one key after another, and leave each holding the memory of its peak.
    fn compact_posting_lists(&mut self) {
        let mut old = std::mem::take(&mut self.posting_lists);
        self.free_lists = Vec::new();
        for distinct in self.chunks.iter_mut().flat_map(|chunk| &mut chunk.distinct_values) {
            if let Postings::List(number) = distinct.postings() {
                distinct.set_postings(Postings::List(self.posting_lists.len() as u32));
                self.posting_lists.push(std::mem::take(&mut old[number as usize]));
            }
        }
    }

    /// Brings all that is derived from the values up to date.
    fn update_derived(
        &mut self,
        row_id: u32,
        value: Comparable<'_>,
        present: bool,
        store: &RowStore,
    ) {
        self.facet.take();
        self.present.update(row_id, present, self.len, store.capacity());
        if self.present.needs_building(self.len, store.capacity()) {
            self.present.0 = Some(Box::new(self.present(store.capacity()).into_owned()));
        }
        if let Some(range_bitmaps) = self.range_bitmaps.get_mut() {
            range_bitmaps.update(row_id, value.number, present);
            // They go at half the density at which they come, as a `CachedBitset` does.
            if self.len * 16 < store.capacity() || range_bitmaps.needs_rebuild() {
                self.range_bitmaps.take();
            }
        }
    }

    /// The chunk and the index at which `value` is, or belongs. There must be a chunk.
    fn find(&self, value: Comparable<'_>) -> (usize, Result<usize, usize>) {
        let key = chunk::key(value);
        // The last chunk is left out of the search, since it takes whatever comes after the others.
        let others = &self.chunks[..self.chunks.len() - 1];
        let at = others.partition_point(|chunk| chunk.is_before(key, value));
        (at, self.chunks[at].find(key, value))
    }

    /// The position of the first value that is not `before`.
    #[inline]
    fn seek(&self, before: impl Fn(Comparable<'_>) -> bool) -> Position {
        let Some((_, others)) = self.chunks.split_last() else { return Position::START };
        let at =
            others.partition_point(|chunk| before(chunk.value(chunk.distinct_values.len() - 1)));
        Position { chunk: at, index: self.chunks[at].seek(before) }
    }

    /// The values from `start` on.
    fn values_from(
        &self,
        start: Position,
    ) -> impl Iterator<Item = (Comparable<'_>, DistinctValue)> {
        self.chunks[start.chunk..].iter().enumerate().flat_map(move |(passed, chunk)| {
            let first = if passed == 0 { start.index } else { 0 };
            let indexes = first..chunk.distinct_values.len();
            indexes.map(|index| (chunk.value(index), chunk.distinct_values[index]))
        })
    }

    /// Has the processor begin to load a posting list, which lies in two cache lines.
    #[inline]
    fn prefetch_list(&self, number: u32) {
        prefetch_index(&self.posting_lists, number as usize);
        prefetch_index(&self.posting_lists, number as usize + 1);
    }

    /// Adds the rows that have `distinct` to `bits`, which has room for any row.
    #[inline]
    fn add_rows_to(&self, distinct: DistinctValue, bits: &mut FixedBitSet) {
        match distinct.postings() {
            Postings::Single(row_id) => bits.insert(row_id as usize),
            Postings::List(number) => self.posting_lists[number as usize].add_rows_to(bits),
        }
    }
}

impl PostingList {
    fn add_rows_to(&self, bits: &mut FixedBitSet) {
        match &self.bitset.0 {
            Some(bitset) => unite(bits, bitset),
            None => self.row_ids.iter().for_each(|row_id| bits.insert(row_id as usize)),
        }
    }
}

/// How many rows have `distinct`.
fn row_count(posting_lists: &[PostingList], distinct: DistinctValue) -> usize {
    match distinct.postings() {
        Postings::Single(_) => 1,
        Postings::List(number) => posting_lists[number as usize].row_ids.len(),
    }
}
