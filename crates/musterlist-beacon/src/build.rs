//! From a [`Packet`] to a datagram.

use core::fmt;

use crate::{Announce, MAX_TEXT, Packet, wire};

impl Packet<'_> {
    /// Writes the datagram at the start of `buffer` and returns its length. A buffer of
    /// [`MAX_PACKET`](crate::MAX_PACKET) bytes is always enough.
    #[inline]
    pub fn build(&self, buffer: &mut [u8]) -> Result<usize, BuildError> {
        let capacity = buffer.len();
        let mut writer = Writer(buffer);
        writer.put(&wire::MAGIC)?;
        match self {
            Self::Announce(announce) => writer.announce(announce)?,
            Self::Probe { game } => {
                writer.put(&[wire::PROBE, wire::GAME])?;
                writer.put(&game.to_le_bytes())?;
            }
        }
        Ok(capacity - writer.0.len())
    }
}

/// The part of a buffer that is still free.
struct Writer<'a>(&'a mut [u8]);

impl Writer<'_> {
    #[inline]
    fn announce(&mut self, announce: &Announce<'_>) -> Result<(), BuildError> {
        let (name, contact) = (announce.name.as_bytes(), announce.contact.as_bytes());
        if name.len() > MAX_TEXT {
            return Err(BuildError::NameTooLong);
        }
        if contact.len() > MAX_TEXT {
            return Err(BuildError::ContactTooLong);
        }
        self.put(&[wire::ANNOUNCE])?;
        self.integer(wire::GAME, announce.game.to_le_bytes())?;
        self.integer(wire::WIRE, announce.wire.to_le_bytes())?;
        self.integer(wire::MAJOR, announce.major.to_le_bytes())?;
        self.integer(wire::MINOR, announce.minor.to_le_bytes())?;
        self.integer(wire::PORT, announce.port.to_le_bytes())?;
        self.integer(wire::PLAYERS, announce.players.to_le_bytes())?;
        self.integer(wire::CAPACITY, announce.capacity.to_le_bytes())?;
        self.integer(wire::MODES, announce.modes.to_le_bytes())?;
        self.integer(wire::FLAGS, announce.flags.to_le_bytes())?;
        self.integer(wire::INSTANCE, announce.instance.to_le_bytes())?;
        self.bytes(wire::NAME, name)?;
        self.bytes(wire::CONTACT, contact)?;
        announce.key.map_or(Ok(()), |key| self.bytes(wire::KEY, key))
    }

    #[inline]
    fn integer<const N: usize>(&mut self, tag: u8, value: [u8; N]) -> Result<(), BuildError> {
        if value == [0; N] { Ok(()) } else { self.field([tag], &value) }
    }

    #[inline]
    fn bytes(&mut self, tag: u8, value: &[u8]) -> Result<(), BuildError> {
        let [low, high, ..] = value.len().to_le_bytes();
        if value.is_empty() { Ok(()) } else { self.field([tag, low, high], value) }
    }

    #[inline]
    fn field<const N: usize>(&mut self, head: [u8; N], value: &[u8]) -> Result<(), BuildError> {
        let field = self.0.split_off_mut(..N + value.len()).ok_or(BuildError::BufferTooSmall)?;
        field[..N].copy_from_slice(&head);
        field[N..].copy_from_slice(value);
        Ok(())
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), BuildError> {
        self.field([], bytes)
    }
}

/// Why a packet could not be written. Nothing is ever cut to fit; see [`shorten`](crate::shorten).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildError {
    /// The name is longer than [`MAX_TEXT`].
    NameTooLong,
    /// The contact is longer than [`MAX_TEXT`].
    ContactTooLong,
    /// The packet does not fit the buffer.
    BufferTooSmall,
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameTooLong => "the name is over a beacon's 64 bytes; shorten it",
            Self::ContactTooLong => "the contact is over a beacon's 64 bytes; shorten it",
            Self::BufferTooSmall => "the buffer is too small for the beacon; 512 bytes always do",
        })
    }
}

impl core::error::Error for BuildError {}
