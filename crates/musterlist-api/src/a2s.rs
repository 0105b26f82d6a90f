//! Valve's `A2S_INFO` query, which Source servers and many other games answer.
//!
//! Send [`request`]. The server answers with its [`Info`], or first with a challenge to repeat.
//!
//! ```
//! use musterlist_api::a2s::{self, Answer};
//!
//! let Ok(Answer::Challenge(challenge)) = Answer::parse(b"\xff\xff\xff\xffA\x0a\x08\x5e\xea") else {
//!     panic!("that is a challenge");
//! };
//! assert!(a2s::request(Some(challenge)).ends_with(b"Query\0\x0a\x08\x5e\xea"));
//! ```

use crate::Invalid;

/// Answers are meant to stay under 1,400 bytes, but some games send longer ones.
pub const MAX_BYTES: usize = 4096;

const WHOLE: [u8; 4] = [0xff; 4];
const SPLIT: [u8; 4] = [0xfe, 0xff, 0xff, 0xff];
/// The one game whose answer has three more bytes before the version.
const THE_SHIP: u16 = 2400;

/// The query, with the `challenge` that the server last gave, if any.
pub fn request(challenge: Option<[u8; 4]>) -> Vec<u8> {
    let challenge = challenge.as_ref().map_or(&[][..], |bytes| bytes);
    [&WHOLE[..], b"TSource Engine Query\0", challenge].concat()
}

/// What a server sends back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Ask again, with these bytes.
    Challenge([u8; 4]),
    /// The server's state.
    Info(Info),
}

/// A server's state. Text that is not UTF-8 has U+FFFD in its place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    /// The server's name.
    pub name: String,
    /// The current map.
    pub map: String,
    /// The players on it, bots included.
    pub players: u8,
    /// How many fit.
    pub max_players: u8,
    /// How many of the players are bots.
    pub bots: u8,
    /// Whether joining needs a password.
    pub password: bool,
    /// The game's version; empty in the old GoldSource form.
    pub version: String,
}

impl Answer {
    /// Reads one datagram. Whatever follows the fields of [`Info`] is ignored.
    pub fn parse(datagram: &[u8]) -> Result<Self, Invalid> {
        if datagram.len() > MAX_BYTES {
            return Err(invalid("is too long"));
        }
        let mut reader = Reader(datagram);
        match (reader.bytes()?, reader.bytes()?) {
            (WHOLE, [b'A']) => reader.bytes().map(Self::Challenge),
            (WHOLE, [b'I']) => reader.source().map(Self::Info),
            (WHOLE, [b'm']) => reader.gold_source().map(Self::Info),
            (SPLIT, _) => Err(invalid("is split over several packets, which is not supported")),
            _ => Err(invalid("is neither server information nor a challenge")),
        }
    }
}

fn invalid(rule: &str) -> Invalid {
    Invalid::new("the A2S_INFO answer", rule)
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn source(&mut self) -> Result<Info, Invalid> {
        let [_protocol] = self.bytes()?;
        let name = self.text()?;
        let map = self.text()?;
        let _folder = self.text()?;
        let _game = self.text()?;
        let app = u16::from_le_bytes(self.bytes()?);
        let [players, max_players, bots, _kind, _system, password, _anti_cheat] = self.bytes()?;
        if app == THE_SHIP {
            self.bytes::<3>()?;
        }
        let version = self.text()?;
        Ok(Info { name, map, players, max_players, bots, password: password != 0, version })
    }

    fn gold_source(&mut self) -> Result<Info, Invalid> {
        let _address = self.text()?;
        let name = self.text()?;
        let map = self.text()?;
        let _folder = self.text()?;
        let _game = self.text()?;
        let [players, max_players, _protocol, _kind, _system, password, is_mod] = self.bytes()?;
        if is_mod != 0 {
            let _site = self.text()?;
            let _download = self.text()?;
            let _details = self.bytes::<11>()?;
        }
        let [_anti_cheat, bots] = self.bytes()?;
        let version = String::new();
        Ok(Info { name, map, players, max_players, bots, password: password != 0, version })
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Invalid> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(|| invalid("is cut short"))?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn text(&mut self) -> Result<String, Invalid> {
        let end = self.0.iter().position(|&byte| byte == 0);
        let end = end.ok_or_else(|| invalid("is cut short"))?;
        let text = String::from_utf8_lossy(&self.0[..end]).into_owned();
        self.0 = &self.0[end + 1..];
        Ok(text)
    }
}
