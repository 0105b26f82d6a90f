//! A column's slots in the order of their values, and then of their ids.

use super::{Chunk, Column, Entry, Holders};
use crate::list::Labels;
use crate::pager::{Filter, Pager, directed, passes};

impl Column {
    /// Offers the slots that pass `filter` until the page is full.
    pub(crate) fn walk(
        &self,
        descending: bool,
        filter: Filter<'_>,
        labels: &Labels,
        pager: &mut Pager,
    ) {
        let skipped = if filter.is_none() { self.skip_chunks(descending, pager) } else { 0 };
        let chunks = directed(&self.chunks, descending).skip(skipped);
        let mut entries = chunks.flat_map(|chunk| directed(&chunk.entries, descending)).peekable();
        while let Some(&entry) = entries.next().filter(|_| !pager.is_full()) {
            let ties = |next: &&Entry| next.number == entry.number;
            if entries.peek().is_some_and(ties) {
                // One number written in several ways: their slots interleave by id.
                let mut tied = Vec::new();
                let others = std::iter::from_fn(|| entries.next_if(ties).copied());
                for entry in std::iter::once(entry).chain(others) {
                    let passing = |slot: &u32| passes(filter, *slot);
                    match entry.holders() {
                        Holders::One(slot) => tied.extend(Some(slot).filter(passing)),
                        Holders::Group(number) => {
                            let slots = self.groups[number as usize].slots.iter();
                            tied.extend(slots.filter(passing).take(pager.wanted()));
                        }
                    }
                }
                pager.offer_sorted(tied, |_| (), labels);
                continue;
            }
            match entry.holders() {
                Holders::One(slot) if passes(filter, slot) => pager.offer(slot),
                Holders::One(_) => {}
                Holders::Group(number) => {
                    pager.offer_list(&self.groups[number as usize].slots, filter, false);
                }
            }
        }
    }

    /// Skips whole chunks, but never into the middle of a tie, and says how many.
    fn skip_chunks(&self, descending: bool, pager: &mut Pager) -> usize {
        let chunks = directed(&self.chunks, descending);
        let mut slots = 0;
        let before_page = |chunk: &&Chunk| {
            slots += chunk.slots;
            slots <= pager.skip
        };
        let mut count = chunks.clone().take_while(before_page).count();
        let splits_tie = |count: usize| {
            let (lower, upper) =
                self.chunks.split_at(if descending { self.chunks.len() - count } else { count });
            let below = lower.last().and_then(|chunk| chunk.entries.last());
            below.zip(upper.first()).is_some_and(|(low, high)| low.number == high.entries[0].number)
        };
        while splits_tie(count) {
            count -= 1;
        }
        pager.skip -= chunks.take(count).map(|chunk| chunk.slots).sum::<usize>();
        count
    }
}
