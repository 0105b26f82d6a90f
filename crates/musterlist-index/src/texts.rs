//! A text for each row, lying together in memory.

use crate::needle::Needle;

/// A block has as many texts as a block of a bitset has bits, so a search takes the two together.
const BLOCK: usize = usize::BITS as usize;

/// Texts in blocks that are edited in place, so there is never garbage to collect.
#[derive(Default)]
pub(crate) struct Texts(Vec<Block>);

struct Block {
    text: String,
    /// Text `n` lies from `bounds[n]` to `bounds[n + 1]`.
    bounds: [u32; BLOCK + 1],
}

impl Texts {
    #[inline]
    pub(crate) fn get(&self, row_id: u32) -> &str {
        let block = &self.0[row_id as usize / BLOCK];
        let index = row_id as usize % BLOCK;
        &block.text[block.bounds[index] as usize..block.bounds[index + 1] as usize]
    }

    /// Those of a block's `rows`, given as the bits of a bitset's block, whose texts contain `needle`.
    #[inline(always)]
    pub(crate) fn matching(&self, needle: &Needle<'_>, block: usize, mut rows: usize) -> usize {
        let Some(block) = self.0.get(block) else { return 0 };
        let mut unread = rows;
        while unread != 0 {
            let index = unread.trailing_zeros() as usize;
            unread &= unread - 1;
            let span = block.bounds[index] as usize..block.bounds[index + 1] as usize;
            // This clears the bit of a text that does not match, without a branch.
            rows ^= usize::from(!needle.is_in(block.text.as_bytes(), span)) << index;
        }
        rows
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
