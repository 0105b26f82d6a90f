//! Looks for one text in very many short ones that lie side by side.

use std::ops::Range;

use memchr::memmem::Finder;
use wide::u8x16;

/// How many positions are tested at once: the width of the vectors that every processor has.
const LANES: usize = 16;
/// With more positions to test, the general search makes up for its slow start.
const MANY_POSITIONS: usize = 96;

pub(crate) struct Needle<'a> {
    general: Finder<'a>,
    /// Each byte, repeated in every lane. Empty for a long needle.
    splats: Vec<u8x16>,
}

impl<'a> Needle<'a> {
    /// How far past its span a search may read.
    pub(crate) const OVERREAD: usize = LANES - 1;

    pub(crate) fn new(needle: &'a str) -> Self {
        let splats = if needle.len() <= 2 * LANES {
            needle.bytes().map(u8x16::splat).collect()
        } else {
            Vec::new()
        };
        Self { general: Finder::new(needle), splats }
    }

    /// Whether `texts[span]` contains the needle. No branch depends on the bytes, so that a host
    /// cannot choose slow ones, and for that it reads on past the span.
    #[inline(always)]
    pub(crate) fn is_in(&self, texts: &[u8], span: Range<usize>) -> bool {
        let positions = (span.len() + 1).saturating_sub(self.general.needle().len());
        if self.splats.is_empty() || positions > MANY_POSITIONS || span.end + LANES > texts.len() {
            return self.general.find(&texts[span]).is_some();
        }
        let mut base = 0;
        while base < positions {
            let text = &texts[span.start + base..][..self.splats.len() + LANES - 1];
            // Lane `n` stays zero only if the whole needle matches at position `base + n`.
            let mut differences = u8x16::splat(0);
            for (&window, &byte) in text.array_windows::<LANES>().zip(&self.splats) {
                differences |= u8x16::from_array(window) ^ byte;
            }
            let matches = differences.simd_eq(u8x16::splat(0)).to_bitmask();
            // A match in a later lane would run past the span, into the next text.
            let found = (matches.trailing_zeros() as usize) < LANES.min(positions - base);
            base += LANES;
            if base >= positions || found {
                return found;
            }
        }
        false
    }
}

#[test]
fn it_agrees_with_the_standard_search() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let texts: String =
            (0..rng.usize(1..200)).filter_map(|_| rng.choice(['a', 'a', '`'])).collect();
        let mut span = |longest: usize| {
            let start = rng.usize(..texts.len());
            start..texts.len().min(start + rng.usize(..longest))
        };
        let (needle, span) = (&texts[span(40)], span(140));
        let found = Needle::new(needle).is_in(texts.as_bytes(), span.clone());
        assert_eq!(found, texts[span.clone()].contains(needle), "{needle} in {span:?} of {texts}");
    }
}
