//! The words that many names have, each with rows that are known to have it.
//!
//! A search takes as long as it has names to read, and a text that matches thousands of names is
//! nearly always part of a common word. The rows of that word then need no reading. This is only a
//! short cut: a row that is missing here is read, so no answer depends on which words are kept.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;

use crate::bitset::set_row;

const MOST_WORDS: usize = 128;
const WORD_BYTES: RangeInclusive<usize> = 3..=32;
/// A word is common once this many names have it, and one in `LEAST_SHARE`.
const LEAST_NAMES: usize = 16;
const LEAST_SHARE: usize = 256;
const TALLIES: usize = 1024;
/// Each word that a search uses costs it a pass over a bitset.
const MOST_WORDS_A_SEARCH: usize = 16;

#[derive(Default)]
pub(crate) struct CommonWords {
    words: HashMap<Box<str>, WordRows>,
    /// Counts of the other words, by their hash. Empty until one is counted.
    tallies: Vec<Tally>,
}

#[derive(Default)]
struct WordRows {
    row_ids: FixedBitSet,
    len: usize,
}

/// A majority vote among the words that share a tally, so that all words are counted in fixed memory.
#[derive(Clone, Copy, Default)]
struct Tally {
    leader: u64,
    lead: usize,
}

impl CommonWords {
    /// Notes that a row has got `name`.
    pub(crate) fn insert(&mut self, row_id: u32, name: &str) {
        // Row ids are dense, so this one tells about how many rows there are.
        let least = LEAST_NAMES.max(row_id as usize / LEAST_SHARE);
        for word in words_of(name) {
            if !self.words.contains_key(word) {
                self.vote_for(word, least);
            }
            if let Some(rows) = self.words.get_mut(word) {
                rows.len += usize::from(!rows.row_ids.contains(row_id as usize));
                set_row(&mut rows.row_ids, row_id, true);
            }
        }
    }

    /// Notes that a row no longer has `name`.
    pub(crate) fn remove(&mut self, row_id: u32, name: &str) {
        for word in words_of(name) {
            match self.words.get_mut(word) {
                Some(rows) if rows.row_ids.contains(row_id as usize) => {
                    rows.row_ids.remove(row_id as usize);
                    rows.len -= 1;
                    if rows.len == 0 {
                        self.words.remove(word);
                    }
                }
                Some(_) => {}
                None => {
                    let (hash, tally) = self.tally_of(word);
                    tally.lead = tally.lead.saturating_sub(usize::from(tally.leader == hash));
                }
            }
        }
    }

    /// Some sets of rows whose names all contain `needle`.
    pub(crate) fn rows_containing(&self, needle: &str) -> impl Iterator<Item = &FixedBitSet> {
        let containing = self.words.iter().filter(move |(word, _)| word.contains(needle));
        containing.map(|(_, rows)| &rows.row_ids).take(MOST_WORDS_A_SEARCH)
    }

    /// Counts one more name with `word`. From `least` on it is kept, if need be in the place of a rarer one.
    fn vote_for(&mut self, word: &str, least: usize) {
        let (hash, tally) = self.tally_of(word);
        if tally.leader != hash && tally.lead > 0 {
            tally.lead -= 1;
            return;
        }
        *tally = Tally { leader: hash, lead: tally.lead + 1 };
        if tally.lead < least {
            return;
        }
        let lead = std::mem::take(&mut tally.lead);
        if self.words.len() == MOST_WORDS {
            let rarest = self.words.iter().min_by_key(|(_, rows)| rows.len);
            let Some((rarest, _)) = rarest.filter(|(_, rows)| rows.len < lead) else { return };
            self.words.remove(&rarest.clone());
        }
        self.words.insert(word.into(), WordRows::default());
    }

    fn tally_of(&mut self, word: &str) -> (u64, &mut Tally) {
        let hash = self.words.hasher().hash_one(word);
        self.tallies.resize(TALLIES, Tally::default());
        (hash, &mut self.tallies[hash as usize % TALLIES])
    }
}

fn words_of(name: &str) -> impl Iterator<Item = &str> {
    let words = name.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| WORD_BYTES.contains(&word.len()))
}

#[test]
fn it_knows_most_rows_of_a_common_word_and_never_a_wrong_one() {
    let mut words = CommonWords::default();
    let name = |row_id: u32| match row_id % 2 {
        0 => format!("[eu] vanilla vanilla #{row_id}"),
        _ => format!("clan{} ranked", row_id / 100),
    };
    let known = |words: &CommonWords, needle| -> Vec<usize> {
        words.rows_containing(needle).flat_map(FixedBitSet::ones).collect()
    };
    (0..20_000).for_each(|row_id| words.insert(row_id, &name(row_id)));
    assert!(words.words.len() <= MOST_WORDS);
    let vanilla = known(&words, "anil");
    assert!(vanilla.len() > 9900 && vanilla.iter().all(|row_id| row_id % 2 == 0));
    (0..20_000).step_by(2).for_each(|row_id| words.remove(row_id, &name(row_id)));
    assert!(known(&words, "anil").is_empty());
    assert!(known(&words, "rank").len() > 9900);
}
