//! The rows that the columns have wrong, until they are compacted.

use fixedbitset::FixedBitSet;

use crate::bitset::set_row;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// The server has gone.
    Removed,
    /// The server belongs in the other partition.
    Misplaced,
}

#[derive(Default)]
pub(crate) struct Marks {
    removed: FixedBitSet,
    misplaced: FixedBitSet,
    len: usize,
    /// Every marked row, the newest last. It may also have rows that are no longer marked.
    stack: Vec<u32>,
}

impl Marks {
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn removed(&self) -> &FixedBitSet {
        &self.removed
    }

    pub(crate) fn misplaced(&self) -> &FixedBitSet {
        &self.misplaced
    }

    pub(crate) fn is_removed(&self, row_id: u32) -> bool {
        self.get(row_id) == Some(Mark::Removed)
    }

    pub(crate) fn get(&self, row_id: u32) -> Option<Mark> {
        if self.is_empty() {
            None
        } else if self.removed.contains(row_id as usize) {
            Some(Mark::Removed)
        } else {
            self.misplaced.contains(row_id as usize).then_some(Mark::Misplaced)
        }
    }

    pub(crate) fn set(&mut self, row_id: u32, mark: Option<Mark>) {
        match (self.get(row_id), mark) {
            (None, None) => return,
            (None, Some(_)) => {
                self.len += 1;
                self.stack.push(row_id);
            }
            (Some(_), None) => self.len -= 1,
            (Some(_), Some(_)) => {}
        }
        let sets = [(&mut self.removed, Mark::Removed), (&mut self.misplaced, Mark::Misplaced)];
        for (rows, kind) in sets {
            set_row(rows, row_id, mark == Some(kind));
        }
        if self.is_empty() {
            self.stack = Vec::new();
        }
    }

    /// The row that was marked last, of those that still are.
    pub(crate) fn newest(&mut self) -> Option<(u32, Mark)> {
        loop {
            let &row_id = self.stack.last()?;
            match self.get(row_id) {
                Some(mark) => return Some((row_id, mark)),
                None => self.stack.pop(),
            };
        }
    }
}
