//! Looks for one text in very many short ones that lie side by side.

use std::ops::Range;

use memchr::memmem::Finder;
use wide::u8x16;

/// How many places are tested at once: the width of the vectors that every processor has.
const LANES: usize = 16;
/// With more places to test, the general search makes up for its slow start.
const MANY_PLACES: usize = 96;

pub(crate) struct Needle<'a> {
    general: Finder<'a>,
    /// Each byte, repeated in every lane. Empty for a long needle.
    spread: Vec<u8x16>,
}

impl<'a> Needle<'a> {
    pub(crate) fn new(needle: &'a str) -> Self {
        let bytes = needle.bytes().filter(|_| needle.len() <= 2 * LANES);
        Self { general: Finder::new(needle), spread: bytes.map(u8x16::splat).collect() }
    }

    /// Whether `texts[span]` contains the needle. No branch depends on the bytes, so that a host
    /// cannot choose slow ones, and for that it reads on past the span.
    #[inline(always)]
    pub(crate) fn is_in(&self, texts: &[u8], span: Range<usize>) -> bool {
        let places = (span.len() + 1).saturating_sub(self.general.needle().len());
        if self.spread.is_empty() || places > MANY_PLACES || span.end + LANES > texts.len() {
            return self.general.find(&texts[span]).is_some();
        }
        let mut base = 0;
        while base < places {
            let text = &texts[span.start + base..][..self.spread.len() + LANES - 1];
            let mut unlike = u8x16::splat(0);
            for (&window, &byte) in text.array_windows::<LANES>().zip(&self.spread) {
                unlike |= u8x16::from_array(window) ^ byte;
            }
            let alike = unlike.simd_eq(u8x16::splat(0)).to_bitmask();
            let found = (alike.trailing_zeros() as usize) < LANES.min(places - base);
            base += LANES;
            if base >= places || found {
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
