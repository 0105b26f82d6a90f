//! The names in the forms in which they are searched, and the search in them.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use musterlist_api::{Folded, loose_form};

use crate::bitset::{count_ones, intersect_blocks, set_row, subtract_blocks};
use crate::common_words::CommonWords;
use crate::needle::Needle;
use crate::texts::Texts;

const BUCKET_BITS: u32 = 9;
/// Fewer names than this are just read, which keeps a small index small.
const TRIGRAM_THRESHOLD: u32 = 256;
/// Only the rarest buckets are intersected, since each further one rules out little.
const MOST_BUCKETS: usize = 6;
/// From this many candidates on, it pays to count how many of them would have to be read.
const MANY_CANDIDATES: usize = 16_384;

/// A trigram index: the buckets give candidates, and a common word or the name itself confirms them.
///
/// `search` reads a name's folded form, and `q` its loose form. For most names these are the same,
/// so they share the buckets, and the loose form is kept only where it differs.
#[derive(Default)]
pub(crate) struct NameIndex {
    folded: Names,
    loose: Names,
    has_own_loose_form: FixedBitSet,
    buckets: Vec<Bucket>,
}

/// The names in one form.
#[derive(Default)]
struct Names {
    texts: Texts,
    words: CommonWords,
}

/// A text that is looked for, and the form of the names that must contain it.
#[derive(Clone, Copy)]
pub(crate) enum Sought<'a> {
    Folded(&'a str),
    Loose(&'a str),
}

impl<'a> Sought<'a> {
    fn text(self) -> &'a str {
        let (Self::Folded(text) | Self::Loose(text)) = self;
        text
    }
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
        if differs { self.loose.texts.get(row_id) } else { self.folded.texts.get(row_id) }
    }

    /// Names a row that has no name.
    pub(crate) fn insert(&mut self, row_id: u32, name: &str) {
        let (folded, loose) = (Folded::new(name), loose_form(name));
        let differs = *folded != loose;
        self.folded.texts.set(row_id, &folded);
        self.loose.texts.set(row_id, if differs { &loose } else { "" });
        set_row(&mut self.has_own_loose_form, row_id, differs);
        if !self.buckets.is_empty() {
            self.set_indexed(row_id, true);
        } else if row_id == TRIGRAM_THRESHOLD {
            // Row ids are handed out in order, so no higher one has a name yet.
            self.buckets = vec![Bucket::default(); 1 << BUCKET_BITS];
            for row_id in 0..=TRIGRAM_THRESHOLD {
                self.set_indexed(row_id, true);
            }
        }
    }

    pub(crate) fn remove(&mut self, row_id: u32) {
        if !self.buckets.is_empty() {
            self.set_indexed(row_id, false);
        }
        self.folded.texts.set(row_id, "");
        self.loose.texts.set(row_id, "");
    }

    /// Adds a row to the sets of its name's trigrams and words, or takes it out of them.
    fn set_indexed(&mut self, row_id: u32, present: bool) {
        for Names { texts, words } in [&mut self.folded, &mut self.loose] {
            let name = texts.get(row_id);
            for hash in trigrams(name) {
                let bucket = &mut self.buckets[hash];
                if bucket.row_ids.contains(row_id as usize) != present {
                    set_row(&mut bucket.row_ids, row_id, present);
                    bucket.len = if present { bucket.len + 1 } else { bucket.len - 1 };
                }
            }
            if present { words.insert(row_id, name) } else { words.remove(row_id, name) }
        }
    }

    /// Keeps the rows whose names contain all that is `sought`, among those in some `blocks` of the
    /// bitset.
    pub(crate) fn retain(
        &self,
        sought: &[Sought<'_>],
        rows: &mut FixedBitSet,
        blocks: Range<usize>,
    ) {
        let (first, rows) = (blocks.start, rows.as_mut_slice());
        let end = blocks.end.min(rows.len());
        let Some(rows) = rows.get_mut(first..end) else { return };
        self.retain_candidates(sought, rows, first);
        for &sought in sought {
            let needle = Needle::new(sought.text());
            for (texts, unconfirmed) in self.unconfirmed(sought, rows, first) {
                texts.drop_lacking(&needle, first, &unconfirmed, rows);
            }
        }
    }

    /// At most how many names [`retain`](Self::retain) reads to search all of `rows`, which are `len`.
    pub(crate) fn readings(&self, sought: &[Sought<'_>], rows: &FixedBitSet, len: usize) -> usize {
        let rarest = self.buckets_of(sought).map(|bucket| bucket.len).min();
        let candidates = rarest.unwrap_or(len).min(len);
        let &[only] = sought else { return candidates * sought.len() };
        if candidates < MANY_CANDIDATES {
            return candidates;
        }
        let mut rows = rows.as_slice().to_vec();
        self.retain_candidates(sought, &mut rows, 0);
        self.unconfirmed(only, &rows, 0).iter().map(|(_, unread)| count_ones(unread)).sum()
    }

    /// `rows` are the blocks of a bitset from the `first` on.
    fn retain_candidates(&self, sought: &[Sought<'_>], rows: &mut [usize], first: usize) {
        let mut buckets: Vec<&Bucket> = self.buckets_of(sought).collect();
        buckets.sort_unstable_by_key(|bucket| bucket.len);
        for bucket in buckets.iter().take(MOST_BUCKETS) {
            intersect_blocks(rows, blocks_from(&bucket.row_ids, first));
        }
    }

    /// Those of `rows` that no common word confirms, and the texts in which to read them.
    fn unconfirmed(
        &self,
        sought: Sought<'_>,
        rows: &[usize],
        first: usize,
    ) -> Vec<(&Texts, Vec<usize>)> {
        let mut by_form = vec![(&self.folded, rows.to_vec())];
        if matches!(sought, Sought::Loose(_)) && !self.has_own_loose_form.is_clear() {
            let differing = blocks_from(&self.has_own_loose_form, first);
            subtract_blocks(&mut by_form[0].1, differing);
            let mut with_own_form = rows.to_vec();
            intersect_blocks(&mut with_own_form, differing);
            by_form.push((&self.loose, with_own_form));
        }
        for (names, rows) in &mut by_form {
            for confirmed in names.words.rows_containing(sought.text()) {
                subtract_blocks(rows, blocks_from(confirmed, first));
            }
        }
        by_form.into_iter().map(|(names, rows)| (&names.texts, rows)).collect()
    }

    fn buckets_of(&self, sought: &[Sought<'_>]) -> impl Iterator<Item = &Bucket> {
        let hashes = sought.iter().flat_map(|sought| trigrams(sought.text()));
        hashes.filter_map(|hash| self.buckets.get(hash))
    }
}

fn blocks_from(rows: &FixedBitSet, first: usize) -> &[usize] {
    rows.as_slice().get(first..).unwrap_or_default()
}

/// This hash needs no seed: a collision costs one more name to read, as a real match would.
fn trigrams(text: &str) -> impl Iterator<Item = usize> {
    text.as_bytes().array_windows().map(|&[a, b, c]| {
        (u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> (32 - BUCKET_BITS)) as usize
    })
}
