//! Row ids in the order of their server ids, and the integer keys that stand for that order.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

const MAX_CHUNK: usize = 256;
/// The most by which a new last key follows the one before it. If each took half of what is left,
/// ids that arrive in order would use up the keys in 64 steps.
const LAST_STEP: u64 = 1 << 40;

/// A run of a list's row ids.
pub(crate) type RowChunk = SmallVec<[u32; 6]>;

/// A sorted list in chunks, so that a change moves little and an offset skips much.
///
/// A column may have thousands of short lists, and a query reads hundreds of them. So a short list lies
/// in this struct itself, where reading it follows no pointer.
#[derive(Clone, Default)]
pub(crate) struct RowList {
    /// No chunk is empty.
    chunks: SmallVec<[RowChunk; 1]>,
    len: usize,
}

/// A position in a chunked list.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) chunk: usize,
    /// The index within the chunk, which may be just past its end.
    pub(crate) index: usize,
}

impl Position {
    pub(crate) const START: Self = Self { chunk: 0, index: 0 };
}

impl RowList {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn chunks(&self) -> &[RowChunk] {
        &self.chunks
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.chunks.iter().flatten().copied()
    }

    /// The position of the first row id that is not `before`.
    pub(crate) fn seek(&self, before: impl Fn(u32) -> bool) -> Position {
        // The last chunk is left out of the search, since it takes whatever comes after the others.
        let Some((_, others)) = self.chunks.split_last() else { return Position::START };
        let chunk = others.partition_point(|chunk| before(chunk[chunk.len() - 1]));
        Position { chunk, index: self.chunks[chunk].partition_point(|&row_id| before(row_id)) }
    }

    /// The row ids before `end`, a chunk at a time.
    pub(crate) fn up_to(&self, end: Position) -> impl Iterator<Item = &[u32]> {
        let Position { chunk, index } = end;
        let part = self.chunks.get(chunk).map(|chunk| &chunk[..index]);
        self.chunks[..chunk].iter().map(RowChunk::as_slice).chain(part)
    }

    /// The row ids from `start` on.
    pub(crate) fn starting_at(&self, start: Position) -> impl Iterator<Item = u32> {
        self.chunks[start.chunk..].iter().flatten().skip(start.index).copied()
    }

    /// Adds a row that comes after all the others.
    pub(crate) fn push(&mut self, row_id: u32) {
        self.insert_at(self.end(), row_id);
    }

    fn end(&self) -> Position {
        let index = self.chunks.last().map_or(0, RowChunk::len);
        Position { chunk: self.chunks.len().saturating_sub(1), index }
    }

    /// The end, if all rows come `before` a new one. A saved list comes mostly in the order of its
    /// ids, so loading it seldom needs a search.
    fn end_if_all(&self, before: impl Fn(u32) -> bool) -> Option<Position> {
        self.iter().next_back().is_none_or(before).then(|| self.end())
    }

    pub(crate) fn insert(&mut self, row_id: u32, id_order: &IdOrder) {
        let end = self.end_if_all(|last| id_order.key(last) < id_order.key(row_id));
        self.insert_at(end.unwrap_or_else(|| self.position_of(row_id, id_order)), row_id);
    }

    pub(crate) fn remove(&mut self, row_id: u32, id_order: &IdOrder) {
        let at = self.chunk_of(row_id, id_order);
        // Reading the chunk through is quicker than looking up a few of its keys.
        let index = self.chunks[at].iter().position(|&other| other == row_id);
        self.chunks[at].remove(index.expect("the row is in the list"));
        self.len -= 1;
        let left = self.chunks[at].len();
        if left == 0 || (at > 0 && self.chunks[at - 1].len() + left <= MAX_CHUNK / 2) {
            // Chunks merge only up to half the maximum, so the next insertion cannot split them.
            let rest = self.chunks.remove(at);
            if at > 0 {
                self.chunks[at - 1].extend_from_slice(&rest);
            }
        } else if left * 4 < self.chunks[at].capacity() {
            self.chunks[at].grow(left * 2);
        }
    }

    pub(crate) fn contains(&self, row_id: u32, id_order: &IdOrder) -> bool {
        self.chunks
            .get(self.chunk_of(row_id, id_order))
            .is_some_and(|chunk| chunk.contains(&row_id))
    }

    /// As [`seek`](Self::seek), where nearly every comparison waits for memory.
    fn position_of(&self, row_id: u32, id_order: &IdOrder) -> Position {
        let (key, chunk) = (id_order.key(row_id), self.chunk_of(row_id, id_order));
        let Some(row_ids) = self.chunks.get(chunk) else { return Position::START };
        Position { chunk, index: count_before(row_ids, |&other| id_order.key(other) < key) }
    }

    /// The chunk in which `row_id` is, or belongs.
    fn chunk_of(&self, row_id: u32, id_order: &IdOrder) -> usize {
        let others = &self.chunks[..self.chunks.len().saturating_sub(1)];
        count_before(others, |chunk| id_order.key(chunk[chunk.len() - 1]) < id_order.key(row_id))
    }

    /// Inserts `row_id` and returns where it ends up, which differs if its chunk had to split.
    fn insert_at(&mut self, position: Position, row_id: u32) -> Position {
        let Position { chunk: at, index } = position;
        self.len += 1;
        let Some(chunk) = self.chunks.get_mut(at) else {
            self.chunks = smallvec![smallvec![row_id]];
            return Position::START;
        };
        if chunk.len() == chunk.capacity() {
            // Growing by a quarter wastes less than doubling, and a chunk is cheap to move.
            chunk.reserve_exact(chunk.len() / 4 + 6);
        }
        chunk.insert(index, row_id);
        if chunk.len() < MAX_CHUNK {
            return position;
        }
        let upper = RowChunk::from_slice(&chunk[MAX_CHUNK / 2..]);
        chunk.truncate(MAX_CHUNK / 2);
        chunk.shrink_to_fit();
        self.chunks.insert(at + 1, upper);
        Position { chunk: at + index / (MAX_CHUNK / 2), index: index % (MAX_CHUNK / 2) }
    }
}

/// What `partition_point` gives. This tries seven items at a time, whose reads from memory overlap,
/// where a binary search has to wait for each in turn.
pub(crate) fn count_before<T>(mut items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut count = 0;
    while !items.is_empty() {
        let step = items.len() / 8 + 1;
        let passed = step * items.chunks_exact(step).filter(|run| before(&run[step - 1])).count();
        count += passed;
        items = &items[passed..items.len().min(passed + step - 1)];
    }
    count
}

/// An integer key for each row that sorts as its server id does. Every order ends in the server id,
/// so this turns most comparisons of scattered strings into comparisons of integers.
///
/// This is an order-maintenance structure: keys change as rows arrive, but their order never does,
/// so the lists that are sorted by them stay sorted.
#[derive(Default)]
pub(crate) struct IdOrder {
    /// The keys, by row id.
    keys: Vec<u64>,
    /// Every row in use, in order.
    order: RowList,
}

impl IdOrder {
    pub(crate) fn key(&self, row_id: u32) -> u64 {
        self.keys[row_id as usize]
    }

    pub(crate) fn rows(&self) -> &RowList {
        &self.order
    }

    /// Gives `row_id` a key, given which of the other rows come `before` it.
    pub(crate) fn insert(&mut self, row_id: u32, before: impl Fn(u32) -> bool) {
        self.keys.resize(self.keys.len().max(row_id as usize + 1), 0);
        let position = self.order.end_if_all(&before).unwrap_or_else(|| self.order.seek(before));
        let Position { chunk: at, index } = self.order.insert_at(position, row_id);
        let chunk = &self.order.chunks[at];
        let outer = self.key_range(at..at + 1);
        let low = chunk[..index].last().map_or(outer.start, |&other| self.key(other));
        let high = chunk.get(index + 1).map_or(outer.end, |&other| self.key(other));
        let step = (high - low) / 2;
        self.keys[row_id as usize] =
            low + if high == u64::MAX { step.min(LAST_STEP) } else { step };
        if high - low < 2 {
            // No integer lies between the neighbours, so the new key is a duplicate until this.
            self.rebalance(at);
        }
    }

    pub(crate) fn remove(&mut self, row_id: u32) {
        // The list is moved out for a moment, because it reads our keys to find the row.
        let mut order = std::mem::take(&mut self.order);
        order.remove(row_id, self);
        self.order = order;
    }

    /// The keys of the rows on either side of these chunks.
    fn key_range(&self, window: Range<usize>) -> Range<u64> {
        let chunks = &self.order.chunks;
        let below = chunks[..window.start].last().and_then(|chunk| chunk.last());
        let above = chunks.get(window.end).map(|chunk| &chunk[0]);
        below.map_or(0, |&row_id| self.key(row_id))
            ..above.map_or(u64::MAX, |&row_id| self.key(row_id))
    }

    /// Spaces out the keys around a chunk. A wider window must end up sparser, which keeps the
    /// work for each insertion logarithmic, whatever ids arrive.
    fn rebalance(&mut self, at: usize) {
        let chunks = &self.order.chunks;
        for level in 0.. {
            let reach = (1 << level) - 1;
            let window = at.saturating_sub(reach)..chunks.len().min(at + reach + 1);
            let key_range = self.key_range(window.clone());
            let count: usize = chunks[window.clone()].iter().map(RowChunk::len).sum();
            let gap = (key_range.end - key_range.start) / (count as u64 + 1);
            if gap >> (16 + level) > 0 || window.len() == chunks.len() {
                for (&row_id, step) in chunks[window].iter().flatten().zip(1..) {
                    self.keys[row_id as usize] = key_range.start + gap * step;
                }
                return;
            }
        }
    }
}
