//! The names in the forms in which they are searched, and the search in them.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use musterlist_api::{Folded, loose_form};

use crate::needle::Needle;
use crate::texts::Texts;

const BUCKET_BITS: u32 = 9;
/// Fewer names than this are just read, which keeps a small index small.
const TRIGRAM_THRESHOLD: u32 = 256;
/// Only the rarest buckets are intersected, since each further one rules out little.
const MOST_BUCKETS: usize = 6;

/// A trigram index: the buckets give candidates, and the names themselves confirm them.
///
/// `search` reads a name's folded form, and `q` its loose form. For most names these are the same,
/// so they share the buckets, and the loose form is kept only where it differs.
#[derive(Default)]
pub(crate) struct NameIndex {
    folded: Texts,
    loose: Texts,
    has_own_loose_form: FixedBitSet,
    buckets: Vec<Bucket>,
}

/// The rows whose names have one of the trigrams with some hash.
#[derive(Clone, Default)]
struct Bucket {
    row_ids: FixedBitSet,
    len: usize,
}

impl NameIndex {
    pub(crate) fn loose(&self, row_id: u32) -> &str {
        let differs = self.has_own_loose_form.contains(row_id as usize);
        if differs { self.loose.get(row_id) } else { self.folded.get(row_id) }
    }

    /// Names a row that has no name.
    pub(crate) fn insert(&mut self, row_id: u32, name: &str) {
        let (folded, loose) = (Folded::new(name), loose_form(name));
        let differs = *folded != loose;
        self.folded.set(row_id, &folded);
        self.loose.set(row_id, if differs { &loose } else { "" });
        self.has_own_loose_form.grow(row_id as usize + 1);
        self.has_own_loose_form.set(row_id as usize, differs);
        if !self.buckets.is_empty() {
            self.set_trigrams(row_id, true);
        } else if row_id == TRIGRAM_THRESHOLD {
            // Row ids are handed out in order, so no higher one has a name yet.
            self.buckets = vec![Bucket::default(); 1 << BUCKET_BITS];
            for row_id in 0..=TRIGRAM_THRESHOLD {
                self.set_trigrams(row_id, true);
            }
        }
    }

    pub(crate) fn remove(&mut self, row_id: u32) {
        if !self.buckets.is_empty() {
            self.set_trigrams(row_id, false);
        }
        self.folded.set(row_id, "");
        self.loose.set(row_id, "");
    }

    /// Adds a row to the buckets of its name's trigrams, or takes it out of them.
    fn set_trigrams(&mut self, row_id: u32, present: bool) {
        for hash in trigrams(self.folded.get(row_id)).chain(trigrams(self.loose.get(row_id))) {
            let bucket = &mut self.buckets[hash];
            if bucket.row_ids.contains(row_id as usize) != present {
                bucket.row_ids.grow(row_id as usize + 1);
                bucket.row_ids.set(row_id as usize, present);
                bucket.len = if present { bucket.len + 1 } else { bucket.len - 1 };
            }
        }
    }

    /// Keeps the rows whose folded names contain `needle`, among those in some `blocks` of the
    /// bitset. Outside them, it may or may not drop a row that does not match.
    pub(crate) fn retain_containing(
        &self,
        needle: &str,
        rows: &mut FixedBitSet,
        blocks: Range<usize>,
    ) {
        self.retain_candidates(self.buckets_of(needle).collect(), rows);
        let needle = Needle::new(needle);
        for (block, bits) in in_range(rows, blocks) {
            *bits = self.folded.matching(&needle, block, *bits);
        }
    }

    /// Keeps the rows whose loose names contain each of `words`, with `blocks` as above.
    pub(crate) fn retain_having(
        &self,
        words: &[String],
        rows: &mut FixedBitSet,
        blocks: Range<usize>,
    ) {
        self.retain_candidates(words.iter().flat_map(|word| self.buckets_of(word)).collect(), rows);
        let differing = self.has_own_loose_form.as_slice();
        for word in words {
            let needle = Needle::new(word);
            for (block, bits) in in_range(rows, blocks.clone()) {
                let differs = differing.get(block).unwrap_or(&0);
                *bits = self.folded.matching(&needle, block, *bits & !differs)
                    | self.loose.matching(&needle, block, *bits & differs);
            }
        }
    }

    fn retain_candidates(&self, mut buckets: Vec<&Bucket>, rows: &mut FixedBitSet) {
        buckets.sort_unstable_by_key(|bucket| bucket.len);
        for bucket in buckets.iter().take(MOST_BUCKETS) {
            rows.intersect_with(&bucket.row_ids);
        }
    }

    /// The most names that can have all of `needles`.
    pub(crate) fn candidates<'a>(&self, needles: impl Iterator<Item = &'a str>) -> usize {
        let buckets = needles.flat_map(|needle| self.buckets_of(needle));
        buckets.map(|bucket| bucket.len).min().unwrap_or(usize::MAX)
    }

    fn buckets_of(&self, needle: &str) -> impl Iterator<Item = &Bucket> {
        trigrams(needle).filter_map(|hash| self.buckets.get(hash))
    }
}

/// Those `blocks` of a bitset that have any row, each with its number.
fn in_range(
    rows: &mut FixedBitSet,
    blocks: Range<usize>,
) -> impl Iterator<Item = (usize, &mut usize)> {
    let numbered = rows.as_mut_slice().iter_mut().enumerate();
    numbered.take(blocks.end).skip(blocks.start).filter(|(_, bits)| **bits != 0)
}

/// This hash needs no seed: a collision costs one more name to read, as a real match would.
fn trigrams(text: &str) -> impl Iterator<Item = usize> {
    text.as_bytes().array_windows().map(|&[a, b, c]| {
        (u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> (32 - BUCKET_BITS)) as usize
    })
}
