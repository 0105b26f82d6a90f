//! Cuts a page out of slots that are offered in order.

use fixedbitset::FixedBitSet;

use crate::Slot;
use crate::list::{Labels, SlotList};

/// The slots that pass a filter. `None` lets all pass, and so lets whole chunks be skipped unread.
pub(crate) type Filter<'a> = Option<&'a FixedBitSet>;

pub(crate) fn passes(filter: Filter<'_>, slot: u32) -> bool {
    filter.is_none_or(|filter| filter.contains(slot as usize))
}

pub(crate) fn count_passing(filter: Filter<'_>, slots: &[u32]) -> usize {
    filter.map_or(slots.len(), |filter| {
        slots.iter().filter(|&&slot| filter.contains(slot as usize)).count()
    })
}

pub(crate) struct Pager {
    /// Matches still to be skipped.
    pub(crate) skip: usize,
    /// Matches still to be taken.
    pub(crate) room: usize,
    pub(crate) page: Vec<Slot>,
}

impl Pager {
    pub(crate) fn new(skip: usize, room: usize) -> Self {
        Self { skip, room, page: Vec::with_capacity(room) }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.room == 0
    }

    /// How many more matches can matter.
    pub(crate) fn wanted(&self) -> usize {
        self.skip + self.room
    }

    /// Passes over the next `count` matches, if none of them is on the page.
    pub(crate) fn skips(&mut self, count: usize) -> bool {
        let skips = count <= self.skip;
        self.skip -= if skips { count } else { 0 };
        skips || self.is_full()
    }

    pub(crate) fn offer(&mut self, slot: u32) {
        if !self.skips(1) {
            self.room -= 1;
            self.page.push(Slot(slot));
        }
    }

    pub(crate) fn offer_list(&mut self, list: &SlotList, filter: Filter<'_>, reverse: bool) {
        if filter.is_none() && self.skips(list.len()) {
            return;
        }
        for chunk in directed(list.chunks(), reverse) {
            if self.is_full() {
                return;
            }
            if self.skip > 0 && self.skips(count_passing(filter, chunk)) {
                continue;
            }
            if reverse {
                let slots = chunk.iter().rev().filter(|&&slot| passes(filter, slot));
                slots.for_each(|&slot| self.offer(slot));
            } else {
                self.offer_slice(chunk, filter);
            }
        }
    }

    /// Sifts with no branch on a slot's fate, which the processor could not predict.
    fn offer_slice(&mut self, slots: &[u32], filter: Filter<'_>) {
        const BATCH: usize = 64;
        let Some(filter) = filter else { return self.offer_all(slots) };
        let (words, mut kept) = (filter.as_slice(), [0; BATCH]);
        for batch in slots.chunks(BATCH) {
            let mut count = 0;
            for &slot in batch {
                kept[count % BATCH] = slot;
                let word = words.get((slot / usize::BITS) as usize).unwrap_or(&0);
                count += word >> (slot % usize::BITS) & 1;
            }
            self.offer_all(&kept[..count]);
            if self.is_full() {
                return;
            }
        }
    }

    fn offer_all(&mut self, slots: &[u32]) {
        if !self.skips(slots.len()) {
            let taken = &slots[self.skip..slots.len().min(self.wanted())];
            self.page.extend(taken.iter().copied().map(Slot));
            (self.skip, self.room) = (0, self.room - taken.len());
        }
    }

    /// Offers `slots` in the order of `key` and then of their ids, sorting only those on the page.
    pub(crate) fn offer_sorted<K: Ord + Clone>(
        &mut self,
        slots: Vec<u32>,
        key: impl Fn(u32) -> K,
        labels: &Labels,
    ) {
        if self.skips(slots.len()) {
            return;
        }
        let mut keyed: Vec<(K, u32)> = slots.into_iter().map(|slot| (key(slot), slot)).collect();
        if self.wanted() < keyed.len() {
            let (_, (last, _), _) =
                keyed.select_nth_unstable_by(self.wanted(), |a, b| a.0.cmp(&b.0));
            let last = last.clone();
            keyed.retain(|(key, _)| *key <= last);
        }
        let mut keyed: Vec<_> =
            keyed.into_iter().map(|(key, slot)| (key, labels.of(slot), slot)).collect();
        if self.wanted() < keyed.len() {
            keyed.select_nth_unstable(self.wanted());
            keyed.truncate(self.wanted());
        }
        keyed.select_nth_unstable(self.skip);
        let page = &mut keyed[std::mem::take(&mut self.skip)..];
        page.sort_unstable();
        page.iter().for_each(|&(_, _, slot)| self.offer(slot));
    }
}

/// `items` from the front or from the back.
pub(crate) fn directed<T>(items: &[T], reverse: bool) -> impl Iterator<Item = &T> + Clone {
    (0..items.len()).map(move |index| &items[if reverse { items.len() - 1 - index } else { index }])
}
