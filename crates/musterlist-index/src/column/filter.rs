//! Which slots meet a condition. The order says where to look, and `Condition::holds` decides.

use std::borrow::Cow;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, Condition, Operator, Rank};

use super::{Bands, Chunk, Column, Entry, Holders, size, text};
use crate::needle::Needle;

impl Column {
    /// Keeps the slots whose value meets `condition`.
    pub(crate) fn narrow(&self, condition: &Condition, matches: &mut FixedBitSet) {
        let capacity = matches.len();
        match condition.operator() {
            Operator::Eq | Operator::In => {
                matches.intersect_with(&self.union(self.equal(condition), capacity));
            }
            Operator::Ne => {
                let operand = Comparable::new(condition.operand(), false).rank();
                let same = self.ranked(operand).filter(|(value, _)| !condition.holds(*value));
                matches.intersect_with(&self.present(capacity));
                matches.difference_with(&self.union(same.map(|(_, entry)| entry), capacity));
            }
            Operator::Lt | Operator::Le => {
                matches.intersect_with(&self.lowest(|value| condition.holds(value), capacity));
            }
            Operator::Gt | Operator::Ge => {
                match self.bands(capacity) {
                    Some(bands) => matches.intersect_with(bands.numeric()),
                    None => matches.intersect_with(&self.lowest(|_| true, capacity)),
                }
                matches.difference_with(&self.lowest(|value| !condition.holds(value), capacity));
            }
            Operator::Contains => {
                let mut found = FixedBitSet::with_capacity(capacity);
                let needle = Needle::new(condition.operand());
                for (at, chunk) in self.chunks.iter().enumerate() {
                    if at % 8 == 0 {
                        self.chunks[at..].iter().take(8).for_each(Chunk::warm);
                    }
                    chunk.search(&needle, |entry, contains| match entry.holders() {
                        // With no branch on `contains`, which may be unpredictable.
                        Holders::One(slot) => {
                            found.as_mut_slice()[(slot / usize::BITS) as usize] |=
                                usize::from(contains) << (slot % usize::BITS);
                        }
                        Holders::Group(_) if contains => self.mark(entry, &mut found),
                        Holders::Group(_) => {}
                    });
                }
                matches.intersect_with(&found);
            }
        }
    }

    /// Roughly how many nanoseconds [`Column::narrow`] takes.
    pub(crate) fn cost(&self, condition: &Condition) -> usize {
        match condition.operator() {
            Operator::Eq | Operator::In => condition.equal_texts().len() * (300 + self.len / 128),
            Operator::Ne => self.len / 64,
            Operator::Contains => {
                self.distinct * 10 + (self.len / 128 * self.distinct).min(self.len)
            }
            _ if self.bands.get().is_some() => self.len / 16,
            _ => self.len * 2,
        }
    }

    /// The slots that have a value.
    pub(crate) fn present(&self, capacity: usize) -> Cow<'_, FixedBitSet> {
        match &self.present.0 {
            Some(present) => Cow::Borrowed(present),
            None => self.union(self.chunks.iter().flat_map(|c| &c.entries).copied(), capacity),
        }
    }

    /// The slots that have one of these texts, in a column of [`text`]s.
    pub(crate) fn having<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
        capacity: usize,
    ) -> Cow<'_, FixedBitSet> {
        let found = texts.flat_map(|wanted| self.ranked(text(wanted).rank()));
        self.union(found.map(|(_, entry)| entry), capacity)
    }

    /// How many slots meet an `eq` or an `in`.
    pub(crate) fn count(&self, condition: &Condition) -> usize {
        self.equal(condition).map(|entry| size(&self.groups, entry)).sum()
    }

    fn equal(&self, condition: &Condition) -> impl Iterator<Item = Entry> {
        let texts = condition.equal_texts().iter();
        let mut ranks: Vec<_> = texts.map(|text| Comparable::new(text, false).rank()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let near = ranks.into_iter().flat_map(|rank| self.ranked(rank));
        near.filter(|(value, _)| condition.holds(*value)).map(|(_, entry)| entry)
    }

    /// The values of one rank: a text, or every way of writing a number.
    fn ranked(&self, rank: Rank<&str>) -> impl Iterator<Item = (Comparable<'_>, Entry)> {
        let values = self.values_from(self.seek(|value| value.rank() < rank));
        values.take_while(move |(value, _)| value.rank() == rank)
    }

    /// The slots with the lowest numbers, for as long as `low` holds.
    fn lowest(&self, low: impl Fn(Comparable<'_>) -> bool, capacity: usize) -> FixedBitSet {
        let end = self.seek(|value| value.number.is_some() && low(value));
        let end = self.values_from(end).next().and_then(|(value, _)| value.number);
        let end = end.unwrap_or(f64::INFINITY);
        let (start, mut found) = match self.bands(capacity).and_then(|bands| bands.floor(end)) {
            Some(cut) => cut.clone(),
            None => (f64::NEG_INFINITY, FixedBitSet::new()),
        };
        found.grow(capacity);
        let (at, index) = self.seek(|value| value.number.is_some_and(|number| number < start));
        let rest = self.chunks[at..].iter().flat_map(|chunk| &chunk.entries).skip(index);
        rest.take_while(|entry| entry.number < end).for_each(|&entry| self.mark(entry, &mut found));
        found
    }

    fn bands(&self, capacity: usize) -> Option<&Bands> {
        let is_worthwhile = self.present.0.is_some() && self.len >= 256 && self.len * 8 >= capacity;
        is_worthwhile.then(|| &**self.bands.get_or_init(|| Box::new(Bands::new(self, capacity))))
    }

    fn union(&self, entries: impl Iterator<Item = Entry>, capacity: usize) -> Cow<'_, FixedBitSet> {
        let mut entries = entries.peekable();
        let Some(first) = entries.next() else { return Cow::default() };
        if let (Holders::Group(number), None) = (first.holders(), entries.peek())
            && let Some(mirror) = &self.groups[number as usize].mirror.0
        {
            return Cow::Borrowed(mirror);
        }
        let mut found = FixedBitSet::with_capacity(capacity);
        self.mark(first, &mut found);
        entries.for_each(|entry| self.mark(entry, &mut found));
        Cow::Owned(found)
    }
}
