//! The folded names, and the search in them.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::needle::Needle;
use crate::texts::Texts;

const BUCKET_BITS: u32 = 9;
/// Fewer names than this are just read, which keeps a small index small.
const TRIGRAM_THRESHOLD: u32 = 256;
/// Only the rarest buckets are intersected, since each further one rules out little.
const MOST_BUCKETS: usize = 6;

/// A trigram index: the buckets give candidates, and the names themselves confirm them.
#[derive(Default)]
pub(crate) struct NameIndex {
    texts: Texts,
    buckets: Vec<Bucket>,
}

/// The rows whose names have one of the trigrams with some hash.
#[derive(Clone, Default)]
struct Bucket {
    row_ids: FixedBitSet,
    len: usize,
}

impl NameIndex {
    pub(crate) fn get(&self, row_id: u32) -> &str {
        self.texts.get(row_id)
    }

    /// Names a row that has no name.
    pub(crate) fn insert(&mut self, row_id: u32, folded: &str) {
        self.texts.set(row_id, folded);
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
        self.texts.set(row_id, "");
    }

    /// Adds a row to the buckets of its name's trigrams, or takes it out of them.
    fn set_trigrams(&mut self, row_id: u32, present: bool) {
        for hash in trigrams(self.texts.get(row_id)) {
            let bucket = &mut self.buckets[hash];
            if bucket.row_ids.contains(row_id as usize) != present {
                bucket.row_ids.grow(row_id as usize + 1);
                bucket.row_ids.set(row_id as usize, present);
                bucket.len = if present { bucket.len + 1 } else { bucket.len - 1 };
            }
        }
    }

    /// Keeps the rows whose names contain `needle`, among those in some `words` of the bitset.
    /// Outside them, it may or may not drop a row that does not match.
    pub(crate) fn retain_matching(
        &self,
        needle: &str,
        matches: &mut FixedBitSet,
        words: Range<usize>,
    ) {
        let mut buckets: Vec<&Bucket> = self.buckets_of(needle).collect();
        buckets.sort_unstable_by_key(|bucket| bucket.len);
        for bucket in buckets.iter().take(MOST_BUCKETS) {
            matches.intersect_with(&bucket.row_ids);
        }
        self.texts.retain_matching(&Needle::new(needle), matches.as_mut_slice(), words);
    }

    /// The most names that a search reads, if that is not all of them.
    pub(crate) fn candidates(&self, needle: &str) -> Option<usize> {
        self.buckets_of(needle).map(|bucket| bucket.len).min()
    }

    fn buckets_of(&self, needle: &str) -> impl Iterator<Item = &Bucket> {
        trigrams(needle).filter_map(|hash| self.buckets.get(hash))
    }
}

/// This hash needs no seed: a collision costs one more name to read, as a real match would.
fn trigrams(text: &str) -> impl Iterator<Item = usize> {
    text.as_bytes().array_windows().map(|&[a, b, c]| {
        (u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> (32 - BUCKET_BITS)) as usize
    })
}
