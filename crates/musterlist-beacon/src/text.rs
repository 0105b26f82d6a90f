//! Names and contacts as they travel.

use core::ffi::CStr;
use core::fmt::{self, Write};

use crate::MAX_TEXT;

/// A name or a contact: bytes with no NUL that are usually UTF-8. C servers cut long names in the
/// middle of a character, so `Display` shows what is broken as U+FFFD.
///
/// Control characters are kept. Escape them for wherever the text is shown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// The text in `bytes`, which ends at their first NUL, as it does for every reader.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes))
    }

    /// The bytes, with no NUL.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::new(text.as_bytes())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            f.write_str(chunk.valid())?;
            if !chunk.invalid().is_empty() {
                f.write_char(char::REPLACEMENT_CHARACTER)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

/// As many whole characters of `text` as a beacon has room for.
pub fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}
