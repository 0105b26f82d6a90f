//! A run of a column's distinct values, with their texts side by side.

use std::cmp::Ordering;

use musterlist_api::Comparable;

use crate::needle::Needle;
use crate::texts::make_room;

const FLAG: u32 = 1 << 31;

/// Who has a value.
#[derive(Clone, Copy)]
pub(super) enum Holders {
    /// One slot.
    One(u32),
    /// The column's group with this number.
    Group(u32),
}

/// A distinct value, in 16 bytes: many a key has one for each server.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Its [`key`]. Two entries tie in the order just when these are equal, which no NaNs are.
    pub(super) number: f64,
    /// Where its text ends, flagged for a float.
    end: u32,
    /// A slot or, flagged, a group.
    holders: u32,
}

impl Entry {
    #[inline]
    pub(super) fn holders(self) -> Holders {
        match self.holders & FLAG {
            0 => Holders::One(self.holders),
            _ => Holders::Group(self.holders & !FLAG),
        }
    }

    pub(super) fn set_holders(&mut self, holders: Holders) {
        self.holders = match holders {
            Holders::One(slot) => slot,
            Holders::Group(group) => group | FLAG,
        };
    }

    #[inline]
    fn end(self) -> usize {
        (self.end & !FLAG) as usize
    }
}

#[derive(Clone, Default)]
pub(super) struct Chunk {
    pub(super) entries: Vec<Entry>,
    text: String,
    /// The last entry's [`key`], so that choosing a chunk reads none.
    last: f64,
    /// How many slots have these values.
    pub(super) slots: usize,
}

impl Chunk {
    pub(super) const MAX: usize = 128;

    #[inline]
    pub(super) fn value(&self, index: usize) -> Comparable<'_> {
        let entry = self.entries[index];
        Comparable {
            folded: &self.text[self.start(index)..entry.end()],
            number: (!entry.number.is_nan()).then_some(entry.number),
            is_float: entry.end & FLAG != 0,
        }
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        self.entries[..index].last().map_or(0, |entry| entry.end())
    }

    /// Each entry, and whether its text contains `needle`.
    #[inline]
    pub(super) fn search(&self, needle: &Needle<'_>, mut visit: impl FnMut(Entry, bool)) {
        let mut start = 0;
        for &entry in &self.entries {
            visit(entry, needle.is_in(self.text.as_bytes(), start..entry.end()));
            start = entry.end();
        }
    }

    /// Reads a little of each cache line, so that they all arrive together and not one by one.
    pub(super) fn warm(&self) {
        let ends = self.entries.iter().step_by(4).map(|entry| entry.end as u8);
        std::hint::black_box(ends.chain(self.text.bytes().step_by(64)).fold(0, |a, b| a ^ b));
    }

    /// Whether all of this chunk comes before `value`, whose [`key`] is `key`.
    #[inline]
    pub(super) fn is_before(&self, key: f64, value: Comparable<'_>) -> bool {
        let rest = || compare_rest(self.value(self.entries.len() - 1), value);
        self.last.total_cmp(&key).then_with(rest).is_lt()
    }

    /// The index at which `value` is, or belongs.
    pub(super) fn find(&self, key: f64, value: Comparable<'_>) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.entries.len());
        while low < high {
            let middle = low.midpoint(high);
            let rest = || compare_rest(self.value(middle), value);
            match self.entries[middle].number.total_cmp(&key).then_with(rest) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// The index of the first value that is not `before`.
    pub(super) fn seek(&self, before: impl Fn(Comparable<'_>) -> bool) -> usize {
        self.entries.partition_point(|entry| {
            before(self.value(self.entries.element_offset(entry).expect("it is one of them")))
        })
    }

    pub(super) fn insert(&mut self, index: usize, value: Comparable<'_>, slot: u32) {
        let (start, length) = (self.start(index), value.folded.len());
        make_room(&mut self.text, length);
        self.text.insert_str(start, value.folded);
        self.entries[index..].iter_mut().for_each(|entry| entry.end += length as u32);
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve_exact(self.entries.len() / 4 + 1);
        }
        let end = (start + length) as u32 | if value.is_float { FLAG } else { 0 };
        self.entries.insert(index, Entry { number: key(value), end, holders: slot });
        self.note_last();
    }

    pub(super) fn remove(&mut self, index: usize) {
        let text = self.start(index)..self.entries.remove(index).end();
        self.entries[index..].iter_mut().for_each(|entry| entry.end -= text.len() as u32);
        self.text.drain(text);
        self.note_last();
        make_room(&mut self.text, 0);
        if self.entries.len() * 4 < self.entries.capacity() {
            self.entries.shrink_to_fit();
        }
    }

    /// Moves out the upper half, given how many slots an entry has.
    pub(super) fn split(&mut self, size: impl Fn(Entry) -> usize) -> Self {
        let start = self.start(Self::MAX / 2);
        let mut entries = self.entries.split_off(Self::MAX / 2);
        entries.iter_mut().for_each(|entry| entry.end -= start as u32);
        let slots = entries.iter().copied().map(size).sum();
        let upper = Self { entries, text: self.text.split_off(start), last: self.last, slots };
        self.note_last();
        self.slots -= slots;
        self.entries.shrink_to_fit();
        self.text.shrink_to_fit();
        upper
    }

    pub(super) fn append(&mut self, upper: &Self) {
        let start = self.text.len() as u32;
        self.entries.extend(upper.entries.iter().map(|&old| Entry { end: old.end + start, ..old }));
        self.text.push_str(&upper.text);
        self.slots += upper.slots;
        self.note_last();
    }

    fn note_last(&mut self) {
        self.last = self.entries.last().map_or(0.0, |entry| entry.number);
    }
}

/// A value's number or, for a text, a NaN that carries its first six bytes. By `total_cmp` these
/// sort as ranks do, so few comparisons have to read a text.
pub(super) fn key(value: Comparable<'_>) -> f64 {
    value.number.unwrap_or_else(|| {
        let mut bytes = [0x7F, 0xF8, 0, 0, 0, 0, 0, 0];
        bytes[2..].iter_mut().zip(value.folded.bytes()).for_each(|(to, from)| *to = from);
        f64::from_be_bytes(bytes)
    })
}

/// Orders values of one [`key`] by all else that a condition can tell apart.
#[inline]
fn compare_rest(ours: Comparable<'_>, theirs: Comparable<'_>) -> Ordering {
    // By length first if one is empty: some `memcmp`s stall on an empty text's dangling pointer.
    let texts = match (ours.folded.len(), theirs.folded.len()) {
        (1.., 1..) => ours.folded.cmp(theirs.folded),
        (ours, theirs) => ours.cmp(&theirs),
    };
    texts.then(ours.is_float.cmp(&theirs.is_float))
}
