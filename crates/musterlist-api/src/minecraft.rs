//! The status ping of Minecraft: Java Edition, from 1.7 on.
//!
//! Send [`request`] over TCP, and give all that has arrived to [`Status::parse`] until it is whole.
//!
//! ```
//! use musterlist_api::minecraft::Status;
//!
//! let answer = b"\x19\x00\x17{\"description\":\"Attic\"}";
//! assert_eq!(Status::parse(&answer[..9])?, None);
//! assert_eq!(Status::parse(answer)?.unwrap().description, "Attic");
//! # Ok::<(), musterlist_api::Invalid>(())
//! ```

use serde_json::Value;

use crate::{Heartbeat, Invalid};

/// The longest packet that we read. An icon and a long list of mods fit.
pub const MAX_BYTES: usize = 512 * 1024;

/// The handshake and the status request. Proxies pick the server by `host`, so give it as typed.
pub fn request(host: &str, port: u16) -> Vec<u8> {
    const ANY_PROTOCOL: u32 = u32::MAX;
    const TO_STATUS: u8 = 1;
    let host = prefixed(host.as_bytes());
    let handshake = [&[0], &*varint(ANY_PROTOCOL), &host, &port.to_be_bytes(), &[TO_STATUS]];
    [prefixed(&handshake.concat()), prefixed(&[0])].concat()
}

/// A server's state. What it leaves out is empty or zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The message of the day, on one line and with no formatting.
    pub description: String,
    /// The players online.
    pub players: u32,
    /// How many fit.
    pub max_players: u32,
    /// The name of the version.
    pub version: String,
}

impl Status {
    /// Reads what the server has sent so far. `None` asks for more, up to [`MAX_BYTES`].
    pub fn parse(received: &[u8]) -> Result<Option<Self>, Invalid> {
        let Some((length, rest)) = read_varint(received)? else { return Ok(None) };
        if length > MAX_BYTES {
            return Err(invalid("is over 512 KiB"));
        }
        if length == 0 || rest.first().is_some_and(|&id| id != 0) {
            return Err(invalid("is not a status packet"));
        }
        let Some(packet) = rest.get(1..length) else { return Ok(None) };
        let json = read_varint(packet)?.and_then(|(length, rest)| rest.get(..length));
        let json = String::from_utf8_lossy(json.ok_or_else(|| invalid("is cut short"))?);
        let status = serde_json::from_str(&json).ok().filter(Value::is_object);
        let status = status.ok_or_else(|| invalid("is not a JSON object"))?;
        // Some plugins hide a count behind -1.
        let count = |key| {
            let count = status["players"][key].as_f64().unwrap_or_default();
            (count as u32).min(Heartbeat::MAX_COUNT)
        };
        Ok(Some(Self {
            description: plain(&flatten(&status["description"])),
            players: count("online"),
            max_players: count("max"),
            version: plain(status["version"]["name"].as_str().unwrap_or_default()),
        }))
    }
}

fn invalid(rule: &str) -> Invalid {
    Invalid::new("the Minecraft status", rule)
}

/// The words of a text component. The JSON reader has bounded its depth.
fn flatten(component: &Value) -> String {
    match component {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(flatten).collect(),
        Value::Object(_) => flatten(&component["text"]) + &flatten(&component["extra"]),
        _ => String::new(),
    }
}

/// `text` without its `§` formatting codes and its padding.
fn plain(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut follows_sign = false;
    for c in text.chars() {
        if c != '§' && !follows_sign {
            kept.push(c);
        }
        follows_sign = c == '§';
    }
    kept.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn prefixed(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u32), bytes].concat()
}

fn varint(mut number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A length and what follows it, or `None` if it has not all arrived.
fn read_varint(bytes: &[u8]) -> Result<Option<(usize, &[u8])>, Invalid> {
    const LONGEST: usize = 5;
    let mut number = 0_u64;
    for (position, byte) in bytes.iter().take(LONGEST).enumerate() {
        number |= u64::from(byte & 0x7f) << (7 * position);
        if byte & 0x80 == 0 {
            return Ok(Some((number.try_into().unwrap_or(usize::MAX), &bytes[position + 1..])));
        }
    }
    if bytes.len() < LONGEST { Ok(None) } else { Err(invalid("has a length with no end")) }
}
