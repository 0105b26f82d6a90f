//! A run of a column's distinct values, with their texts side by side.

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
    /// NaN for a text, so that two entries tie in the order just when their numbers are equal.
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

    /// The entries whose texts contain `needle`.
    #[inline]
    pub(super) fn containing(&self, needle: &Needle<'_>) -> impl Iterator<Item = Entry> {
        let mut start = 0;
        self.entries.iter().copied().filter(move |entry| {
            let span = std::mem::replace(&mut start, entry.end())..entry.end();
            needle.is_in(self.text.as_bytes(), span)
        })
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
        let number = value.number.unwrap_or(f64::NAN);
        self.entries.insert(index, Entry { number, end, holders: slot });
    }

    pub(super) fn remove(&mut self, index: usize) {
        let text = self.start(index)..self.entries.remove(index).end();
        self.entries[index..].iter_mut().for_each(|entry| entry.end -= text.len() as u32);
        self.text.drain(text);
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
        let upper = Self { entries, text: self.text.split_off(start), slots };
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
    }
}
