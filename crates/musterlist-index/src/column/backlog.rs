//! The values that a column holds back while a saved list is loaded.
//!
//! In a large column, each insertion waits for memory about ten times. In the column's own order,
//! one insertion after another goes to the same chunk, and none waits.

use std::ops::Range;

use musterlist_api::Comparable;
use prefetch_index::prefetch_index;

use super::chunk::{TEXT_BYTES_IN_KEY, key};

/// How many values ahead of the insertions their texts are asked for.
const LOOKAHEAD: usize = 8;
/// The most that a column takes for a value, beside its texts.
const MOST_BYTES_A_VALUE: usize = 160;

#[derive(Clone, Default)]
pub(super) struct Backlog {
    values: Vec<Waiting>,
    /// Each value's folded text, and then its spelling.
    text: String,
}

#[derive(Clone)]
struct Waiting {
    key: f64,
    /// The bytes of the text that follow those in the key. An order by these two is near enough.
    next_bytes: u64,
    start: usize,
    folded_len: u32,
    spelling_len: Option<u16>,
    row_id: u32,
    is_float: bool,
}

impl Waiting {
    fn folded(&self) -> Range<usize> {
        self.start..self.start + self.folded_len as usize
    }
}

impl Backlog {
    /// A column with fewer distinct values is as quick without a backlog.
    pub(super) const LEAST_VALUES: usize = 2048;

    /// The most memory that the values will take in their column.
    pub(super) fn most_bytes(&self) -> usize {
        self.values.len() * MOST_BYTES_A_VALUE + self.text.len() * 2
    }

    pub(super) fn push(&mut self, row_id: u32, value: Comparable<'_>, spelling: Option<&str>) {
        let mut next_bytes = [0; 8];
        for (to, from) in next_bytes.iter_mut().zip(value.folded.bytes().skip(TEXT_BYTES_IN_KEY)) {
            *to = from;
        }
        self.values.push(Waiting {
            key: key(value),
            next_bytes: u64::from_be_bytes(next_bytes),
            start: self.text.len(),
            folded_len: value.folded.len() as u32,
            // A spelling fits a facet, and so is short.
            spelling_len: spelling.map(|spelling| spelling.len() as u16),
            row_id,
            is_float: value.is_float,
        });
        self.text.extend([value.folded, spelling.unwrap_or_default()]);
    }

    /// Gives `insert` each row with its value and spelling. The rows of one value keep their order.
    pub(super) fn drain(mut self, mut insert: impl FnMut(u32, Comparable<'_>, Option<&str>)) {
        self.values.sort_unstable_by(|a, b| {
            a.key.total_cmp(&b.key).then((a.next_bytes, a.row_id).cmp(&(b.next_bytes, b.row_id)))
        });
        for (position, waiting) in self.values.iter().enumerate() {
            if let Some(ahead) = self.values.get(position + LOOKAHEAD) {
                prefetch_index(self.text.as_bytes(), ahead.start);
            }
            let value = Comparable {
                folded: &self.text[waiting.folded()],
                number: (!waiting.key.is_nan()).then_some(waiting.key),
                is_float: waiting.is_float,
            };
            let rest = &self.text[waiting.folded().end..];
            insert(waiting.row_id, value, waiting.spelling_len.map(|len| &rest[..len.into()]));
        }
    }
}
