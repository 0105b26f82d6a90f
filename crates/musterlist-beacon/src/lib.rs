//! Builds and parses `NCB1`, the UDP packet with which a game server tells a local network that it
//! exists. The bytes are those of netchan's beacon.
//!
//! There is no socket, clock or allocator here, and parsed text borrows from the datagram. Anyone
//! can forge a beacon, so what it says is a claim and never a proof.
//!
//! ```
//! use musterlist_beacon::{Announce, MAX_PACKET, Packet, game_id};
//!
//! let game = game_id("my-game")?;
//! let announce = Announce { game, port: 7777, name: "Attic".into(), ..Announce::default() };
//!
//! let mut buffer = [0; MAX_PACKET];
//! let length = Packet::Announce(announce).build(&mut buffer)?;
//! assert_eq!(Packet::parse(&buffer[..length])?, Packet::Announce(announce));
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

mod build;
mod game;
mod parse;
mod text;

pub use build::BuildError;
pub use game::{GameIdError, game_id};
pub use parse::ParseError;
pub use text::{Text, shorten};

/// The longest datagram that can be a beacon. Receive into a larger buffer, or a longer datagram
/// that the system has cut to fit may pass for one.
pub const MAX_PACKET: usize = 512;
/// The most bytes in a name or a contact.
pub const MAX_TEXT: usize = 64;
/// The bit of [`Announce::flags`] for "a login is needed".
pub const FLAG_LOGIN: u32 = 0x01;
/// The bit of [`Announce::flags`] for "accounts can be made here".
pub const FLAG_SIGNUP: u32 = 0x02;

/// A server's X25519 identity public key.
pub type Key = [u8; 32];

/// One beacon datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    /// "I am here."
    Announce(Announce<'a>),
    /// "Who is there?"
    Probe {
        /// The game whose servers should answer.
        game: u32,
    },
}

/// What a server says about itself. Fields that a packet lacks are zero or empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Announce<'a> {
    /// Which game this is; see [`game_id`].
    pub game: u32,
    /// The version of the game's network protocol.
    pub wire: u16,
    /// The game's major version.
    pub major: u16,
    /// The game's minor version. The patch level stays off the air: it would name a build's bugs.
    pub minor: u16,
    /// The port that players connect to.
    pub port: u16,
    /// Players now.
    pub players: u16,
    /// Players at most.
    pub capacity: u16,
    /// Bits whose meaning is up to the game.
    pub modes: u32,
    /// [`FLAG_LOGIN`] and [`FLAG_SIGNUP`]; other bits pass through.
    pub flags: u32,
    /// A random number that differs for each run of the server.
    pub instance: u32,
    /// The name to show.
    pub name: Text<'a>,
    /// How to reach whoever runs the server.
    pub contact: Text<'a>,
    /// The identity that the server claims.
    pub key: Option<&'a Key>,
}

/// The numbers on the wire.
mod wire {
    pub(crate) const MAGIC: [u8; 4] = *b"NCB1";
    pub(crate) const ANNOUNCE: u8 = 1;
    pub(crate) const PROBE: u8 = 2;

    pub(crate) const TYPE_MASK: u8 = 0b111;
    pub(crate) const U16: u8 = 1;
    pub(crate) const U32: u8 = 2;
    pub(crate) const U64: u8 = 3;
    pub(crate) const BYTES: u8 = 4;

    pub(crate) const GAME: u8 = tag(1, U32);
    pub(crate) const WIRE: u8 = tag(2, U16);
    pub(crate) const MAJOR: u8 = tag(3, U16);
    pub(crate) const MINOR: u8 = tag(4, U16);
    pub(crate) const PORT: u8 = tag(5, U16);
    pub(crate) const PLAYERS: u8 = tag(6, U16);
    pub(crate) const CAPACITY: u8 = tag(7, U16);
    pub(crate) const MODES: u8 = tag(8, U32);
    pub(crate) const FLAGS: u8 = tag(9, U32);
    pub(crate) const INSTANCE: u8 = tag(10, U32);
    pub(crate) const NAME: u8 = tag(11, BYTES);
    pub(crate) const CONTACT: u8 = tag(12, BYTES);
    pub(crate) const KEY: u8 = tag(13, BYTES);

    const fn tag(number: u8, value_type: u8) -> u8 {
        number << 3 | value_type
    }
}
