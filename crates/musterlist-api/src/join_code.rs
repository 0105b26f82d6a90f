//! The short code by which friends find a private game.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::Invalid;

/// Crockford's base 32, which leaves out the letters that look like digits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LENGTH: u32 = 8;
const BITS_A_CHARACTER: u32 = 5;

/// Eight characters, shown as `K7QM-2XWD`. Parsing forgives what people mistype: letter case,
/// spaces, hyphens, and O, I or L for 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, example = "K7QM-2XWD"))]
pub struct JoinCode(u64);

impl JoinCode {
    /// The code of the lowest 40 of these bits, which must be unguessable.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits % (1 << (LENGTH * BITS_A_CHARACTER)))
    }

    /// Its 40 bits.
    pub fn to_bits(self) -> u64 {
        self.0
    }
}

impl FromStr for JoinCode {
    type Err = Invalid;

    fn from_str(typed: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new("joinCode", "must be eight characters, as in K7QM-2XWD");
        // Chat programs turn a hyphen into a dash.
        let is_separator =
            |c: char| c.is_whitespace() || matches!(c, '-' | '\u{2010}'..='\u{2015}');
        let mut bits = 0;
        let mut length = 0;
        for c in typed.chars().filter(|&c| !is_separator(c)) {
            let meant = match c.to_ascii_uppercase() {
                'O' => '0',
                'I' | 'L' => '1',
                other => other,
            };
            let value = ALPHABET.iter().position(|&known| char::from(known) == meant);
            bits = bits << BITS_A_CHARACTER | value.ok_or_else(invalid)? as u64;
            length += 1;
        }
        if length == LENGTH { Ok(Self(bits)) } else { Err(invalid()) }
    }
}

impl TryFrom<String> for JoinCode {
    type Error = Invalid;

    fn try_from(typed: String) -> Result<Self, Invalid> {
        typed.parse()
    }
}

impl fmt::Display for JoinCode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in (0..LENGTH).rev() {
            let value = (self.0 >> (place * BITS_A_CHARACTER)) as usize % ALPHABET.len();
            out.write_char(ALPHABET[value].into())?;
            if place == LENGTH / 2 {
                out.write_char('-')?;
            }
        }
        Ok(())
    }
}

impl Serialize for JoinCode {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
