//! Slots in the order of their servers' ids.

use std::ops::Range;

const MAX_CHUNK: usize = 256;

/// A sorted list in chunks, so that a change moves little and an offset skips much.
#[derive(Clone, Default)]
pub(crate) struct SlotList {
    /// None is empty.
    chunks: Vec<Vec<u32>>,
    len: usize,
}

/// A place in a chunked list: a chunk, and an index that may be just past its end.
pub(crate) type Place = (usize, usize);

impl SlotList {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn chunks(&self) -> &[Vec<u32>] {
        &self.chunks
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.chunks.iter().flatten().copied()
    }

    /// The place of the first slot that is not `before`.
    pub(crate) fn seek(&self, before: impl Fn(u32) -> bool) -> Place {
        let Some((_, others)) = self.chunks.split_last() else { return (0, 0) };
        let chunk = others.partition_point(|chunk| before(chunk[chunk.len() - 1]));
        (chunk, self.chunks[chunk].partition_point(|&slot| before(slot)))
    }

    /// The slots before `place`.
    pub(crate) fn up_to(&self, (chunk, index): Place) -> impl Iterator<Item = &[u32]> {
        let part = self.chunks.get(chunk).map(|chunk| &chunk[..index]);
        self.chunks[..chunk].iter().map(Vec::as_slice).chain(part)
    }

    pub(crate) fn insert(&mut self, slot: u32, labels: &Labels) {
        self.insert_at(self.place_of(slot, labels), slot);
    }

    pub(crate) fn remove(&mut self, slot: u32, labels: &Labels) {
        let (at, index) = self.place_of(slot, labels);
        let removed = self.chunks[at].remove(index);
        debug_assert_eq!(removed, slot);
        self.len -= 1;
        let left = self.chunks[at].len();
        if left == 0 || (at > 0 && self.chunks[at - 1].len() + left <= MAX_CHUNK / 2) {
            let rest = self.chunks.remove(at);
            self.chunks[..at].last_mut().into_iter().for_each(|chunk| chunk.extend(&rest));
        } else if left * 4 < self.chunks[at].capacity() {
            self.chunks[at].shrink_to(left * 2);
        }
    }

    fn place_of(&self, slot: u32, labels: &Labels) -> Place {
        let label = labels.of(slot);
        self.seek(|other| labels.of(other) < label)
    }

    fn insert_at(&mut self, (at, index): Place, slot: u32) -> Place {
        self.len += 1;
        let Some(chunk) = self.chunks.get_mut(at) else {
            self.chunks = vec![vec![slot]];
            return (0, 0);
        };
        chunk.insert(index, slot);
        if chunk.len() < MAX_CHUNK {
            return (at, index);
        }
        let upper = chunk.split_off(MAX_CHUNK / 2);
        chunk.shrink_to_fit();
        self.chunks.insert(at + 1, upper);
        (at + index / (MAX_CHUNK / 2), index % (MAX_CHUNK / 2))
    }
}

/// A number for each slot that sorts as its server's id does. Every order ends in the id, so this
/// turns most comparisons of scattered strings into comparisons of integers.
#[derive(Default)]
pub(crate) struct Labels {
    labels: Vec<u64>,
    order: SlotList,
}

impl Labels {
    pub(crate) fn of(&self, slot: u32) -> u64 {
        self.labels[slot as usize]
    }

    /// Labels `slot`, given which of the others come `before` it.
    pub(crate) fn insert(&mut self, slot: u32, before: impl Fn(u32) -> bool) {
        self.labels.resize(self.labels.len().max(slot as usize + 1), 0);
        let (at, index) = self.order.insert_at(self.order.seek(before), slot);
        let (chunk, outer) = (&self.order.chunks[at], self.room(at..at + 1));
        let low = chunk[..index].last().map_or(outer.start, |&other| self.of(other));
        let high = chunk.get(index + 1).map_or(outer.end, |&other| self.of(other));
        self.labels[slot as usize] = low.midpoint(high);
        if high - low < 2 {
            self.spread(at);
        }
    }

    pub(crate) fn remove(&mut self, slot: u32) {
        let mut order = std::mem::take(&mut self.order);
        order.remove(slot, self);
        self.order = order;
    }

    /// The labels of the slots on either side of these chunks.
    fn room(&self, window: Range<usize>) -> Range<u64> {
        let chunks = &self.order.chunks;
        let below = chunks[..window.start].last().and_then(|chunk| chunk.last());
        let above = chunks.get(window.end).map(|chunk| &chunk[0]);
        below.map_or(0, |&slot| self.of(slot))..above.map_or(u64::MAX, |&slot| self.of(slot))
    }

    /// Spaces out the labels around a chunk. A wider window must end up sparser, which keeps the
    /// work for each insertion logarithmic, whatever ids arrive.
    fn spread(&mut self, at: usize) {
        let chunks = &self.order.chunks;
        for level in 0.. {
            let reach = (1 << level) - 1;
            let window = at.saturating_sub(reach)..chunks.len().min(at + reach + 1);
            let room = self.room(window.clone());
            let count: usize = chunks[window.clone()].iter().map(Vec::len).sum();
            let gap = (room.end - room.start) / (count as u64 + 1);
            if gap >> (16 + level) > 0 || window.len() == chunks.len() {
                for (&slot, step) in chunks[window].iter().flatten().zip(1..) {
                    self.labels[slot as usize] = room.start + gap * step;
                }
                return;
            }
        }
    }
}
