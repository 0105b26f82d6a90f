//! A text for each row, lying together in memory.

use std::ops::Range;

use prefetch_index::prefetch_index;

use crate::bitset::{count_ones, ones};
use crate::needle::Needle;

/// A block has as many texts as a block of a bitset has bits, so a search takes the two together.
const BLOCK: usize = usize::BITS as usize;
/// A search loads the texts of this many blocks at a time, which fit in the processor's cache.
const BLOCKS_AT_ONCE: usize = 256;

/// Texts in blocks that are edited in place, so there is never garbage to collect.
#[derive(Default)]
pub(crate) struct Texts(Vec<Block>);

struct Block {
    text: String,
    /// Text `n` lies from `bounds[n]` to `bounds[n + 1]`.
    bounds: [u32; BLOCK + 1],
}

impl Block {
    #[inline]
    fn span(&self, row: usize) -> Range<usize> {
        let index = row % BLOCK;
        self.bounds[index] as usize..self.bounds[index + 1] as usize
    }
}

impl Texts {
    #[inline]
    pub(crate) fn get(&self, row_id: u32) -> &str {
        let block = &self.0[row_id as usize / BLOCK];
        &block.text[block.span(row_id as usize)]
    }

    /// Reads the texts of `unread`, and drops from `rows` those that do not contain `needle`. Both are
    /// the blocks of a bitset from the `first` on.
    pub(crate) fn drop_lacking(
        &self,
        needle: &Needle<'_>,
        first: usize,
        unread: &[usize],
        rows: &mut [usize],
    ) {
        let blocks = self.0.get(first..).unwrap_or_default().chunks(BLOCKS_AT_ONCE);
        let bits = unread.chunks(BLOCKS_AT_ONCE).zip(rows.chunks_mut(BLOCKS_AT_ONCE));
        for (blocks, (unread, rows)) in blocks.zip(bits) {
            let count @ 1.. = count_ones(unread) else { continue };
            let unread = ones(unread, count);
            // The texts lie far apart. Asking for all of them first lets them arrive together.
            for &row in &unread {
                let block = &blocks[row as usize / BLOCK];
                let span = block.span(row as usize);
                prefetch_index(block.text.as_bytes(), span.start);
                prefetch_index(block.text.as_bytes(), span.end + Needle::OVERREAD);
            }
            for row in unread.into_iter().map(|row| row as usize) {
                let block = &blocks[row / BLOCK];
                let is_lacking = !needle.is_in(block.text.as_bytes(), block.span(row));
                // This clears the bit of a text that does not match, without a branch.
                rows[row / BLOCK] ^= usize::from(is_lacking) << (row % BLOCK);
            }
        }
    }

    /// Sets the text of a row that is at most one past the highest so far.
    pub(crate) fn set(&mut self, row_id: u32, text: &str) {
        if row_id as usize / BLOCK == self.0.len() {
            if self.0.is_empty() {
                // A first push would make room for four blocks, which a small app never fills.
                self.0.reserve_exact(1);
            }
            self.0.push(Block { text: String::new(), bounds: [0; BLOCK + 1] });
        }
        let block = &mut self.0[row_id as usize / BLOCK];
        let index = row_id as usize % BLOCK;
        let start = block.bounds[index];
        let end = block.bounds[index + 1];
        make_room(&mut block.text, text.len());
        block.text.replace_range(start as usize..end as usize, text);
        for bound in &mut block.bounds[index + 1..] {
            *bound = *bound - end + start + text.len() as u32;
        }
    }
}

/// Keeps `text`'s capacity close to its length plus `more`; doubling would waste a third.
pub(crate) fn make_room(text: &mut String, more: usize) {
    let needed = text.len() + more;
    if text.capacity() < needed {
        text.reserve_exact(more + needed / 4);
    } else if text.capacity() > 2 * needed + 64 {
        text.shrink_to(needed + needed / 4);
    }
}
