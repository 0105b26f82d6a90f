//! The folded names, and the search in them.

use fixedbitset::FixedBitSet;

use crate::needle::Needle;
use crate::texts::Texts;

const BUCKET_BITS: u32 = 9;
/// Fewer names than this are just read, which keeps a small index small.
const FEW: u32 = 256;

#[derive(Default)]
pub(crate) struct Names {
    texts: Texts,
    buckets: Vec<Bucket>,
}

/// The slots whose names have one of the trigrams with some hash.
#[derive(Clone, Default)]
struct Bucket {
    slots: FixedBitSet,
    len: usize,
}

impl Names {
    pub(crate) fn get(&self, slot: u32) -> &str {
        self.texts.get(slot)
    }

    /// Names a slot that has no name.
    pub(crate) fn insert(&mut self, slot: u32, folded: &str) {
        self.texts.set(slot, folded);
        if !self.buckets.is_empty() {
            self.mark(slot, true);
        } else if slot == FEW {
            self.buckets = vec![Bucket::default(); 1 << BUCKET_BITS];
            (0..=FEW).for_each(|slot| self.mark(slot, true));
        }
    }

    pub(crate) fn remove(&mut self, slot: u32) {
        if !self.buckets.is_empty() {
            self.mark(slot, false);
        }
        self.texts.set(slot, "");
    }

    fn mark(&mut self, slot: u32, present: bool) {
        for hash in trigrams(self.texts.get(slot)) {
            let bucket = &mut self.buckets[hash];
            if bucket.slots.contains(slot as usize) != present {
                bucket.slots.grow(slot as usize + 1);
                bucket.slots.set(slot as usize, present);
                bucket.len = if present { bucket.len + 1 } else { bucket.len - 1 };
            }
        }
    }

    /// Keeps the slots whose names contain `needle`.
    pub(crate) fn narrow(&self, needle: &str, matches: &mut FixedBitSet) {
        let mut buckets: Vec<&Bucket> = self.buckets_of(needle).collect();
        buckets.sort_unstable_by_key(|bucket| bucket.len);
        buckets.iter().take(6).for_each(|bucket| matches.intersect_with(&bucket.slots));
        self.texts.narrow(&Needle::new(needle), matches.as_mut_slice());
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
