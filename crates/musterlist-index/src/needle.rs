//! Looks for one text in very many short ones that lie side by side.

use std::ops::Range;

use memchr::memmem::Finder;

const WORD: usize = size_of::<u64>();
const ONES: u64 = u64::MAX / 255;
/// In a longer text the general search makes up for its start.
const SHORT: usize = 64;

pub(crate) struct Needle<'a> {
    general: Finder<'a>,
    /// The first and the last byte, each repeated through a word.
    ends: [u64; 2],
    /// Up to 16 of the first bytes, and which bits they fill.
    head: u128,
    head_mask: u128,
}

impl<'a> Needle<'a> {
    pub(crate) fn new(needle: &'a str) -> Self {
        let bytes = needle.as_bytes();
        let pack = |byte: fn(u8) -> u8| {
            bytes.iter().take(16).rfold(0, |packed, &next| packed << 8 | u128::from(byte(next)))
        };
        Self {
            general: Finder::new(bytes),
            ends: [bytes.first(), bytes.last()].map(|end| ONES * u64::from(*end.unwrap_or(&0))),
            head: pack(|byte| byte),
            head_mask: pack(|_| u8::MAX),
        }
    }

    /// Whether `texts[span]` contains the needle. It reads on past the span where it can, to test
    /// eight places at once for the needle's first and last bytes.
    #[inline]
    pub(crate) fn is_in(&self, texts: &[u8], span: Range<usize>) -> bool {
        let length = self.general.needle().len();
        let Some(last_place) = span.len().checked_sub(length) else { return false };
        let padded = texts.get(span.start..span.end + 3 * WORD);
        let Some(text) = padded.filter(|_| (1..=16).contains(&length) && last_place < SHORT) else {
            return self.general.find(&texts[span]).is_some();
        };
        let mut base = 0;
        while base <= last_place {
            let window: &[u8; 3 * WORD] = bytes_at(text, base);
            let word = |at| u64::from_le_bytes(*bytes_at(window, at));
            let unlike = (word(0) ^ self.ends[0]) | (word((length - 1) % 16) ^ self.ends[1]);
            // The top bit of each zero byte, and perhaps of some others.
            let mut places = unlike.wrapping_sub(ONES) & !unlike & ONES << 7;
            while places != 0 {
                let place = places.trailing_zeros() as usize / 8;
                if u128::from_le_bytes(*bytes_at(window, place)) & self.head_mask == self.head {
                    return base + place <= last_place;
                }
                places &= places - 1;
            }
            base += WORD;
        }
        false
    }
}

#[inline]
fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> &[u8; N] {
    bytes[at..].first_chunk().expect("the text is padded")
}

#[test]
fn it_agrees_with_the_standard_search() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let texts: String =
            (0..rng.usize(1..120)).filter_map(|_| rng.choice(['a', 'a', '`'])).collect();
        let mut span = |longest: usize| {
            let start = rng.usize(..texts.len());
            start..texts.len().min(start + rng.usize(..longest))
        };
        let (needle, span) = (&texts[span(20)], span(90));
        let found = Needle::new(needle).is_in(texts.as_bytes(), span.clone());
        assert_eq!(found, texts[span.clone()].contains(needle), "{needle} in {span:?} of {texts}");
    }
}
