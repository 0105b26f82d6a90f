//! Game ids as people write them.

use core::fmt;

/// The id that `text` stands for: itself if it is a decimal or `0x` number, and otherwise its
/// 32-bit FNV-1a hash.
///
/// ```
/// # use musterlist_beacon::game_id;
/// assert_eq!(game_id("0x10"), Ok(16));
/// assert_eq!(game_id("foobar"), Ok(0xbf9c_f968));
/// ```
pub fn game_id(text: &str) -> Result<u32, GameIdError> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) if !digits.is_empty() => (digits, 16),
        _ => (text, 10),
    };
    if digits.chars().all(|c| c.is_digit(radix)) {
        return u32::from_str_radix(digits, radix).map_err(|_| GameIdError);
    }
    Ok(text.bytes().fold(0x811c_9dc5, |hash, b| (hash ^ u32::from(b)).wrapping_mul(0x0100_0193)))
}

/// A game id was empty, or a number beyond 32 bits. Hashing those would hide a mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GameIdError;

impl fmt::Display for GameIdError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a game id is a name, or a number up to 4294967295 (0xffffffff)")
    }
}

impl core::error::Error for GameIdError {}
