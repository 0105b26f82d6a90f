//! From a datagram to a [`Packet`].

use core::fmt;

use crate::{Announce, MAX_PACKET, MAX_TEXT, Packet, Text, wire};

impl<'a> Packet<'a> {
    /// Reads one whole datagram. Unknown fields are skipped, and of repeated ones the last counts.
    #[inline]
    pub fn parse(datagram: &'a [u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(datagram);
        let Ok([magic @ .., kind @ (wire::ANNOUNCE | wire::PROBE)]) = reader.array::<5>() else {
            return Err(ParseError::NotABeacon);
        };
        if magic != wire::MAGIC || datagram.len() > MAX_PACKET {
            return Err(ParseError::NotABeacon);
        }

        let mut fields = Announce::default();
        while let Ok([tag]) = reader.array() {
            match tag {
                wire::GAME => fields.game = u32::from_le_bytes(reader.array()?),
                wire::WIRE => fields.wire = u16::from_le_bytes(reader.array()?),
                wire::MAJOR => fields.major = u16::from_le_bytes(reader.array()?),
                wire::MINOR => fields.minor = u16::from_le_bytes(reader.array()?),
                wire::PORT => fields.port = u16::from_le_bytes(reader.array()?),
                wire::PLAYERS => fields.players = u16::from_le_bytes(reader.array()?),
                wire::CAPACITY => fields.capacity = u16::from_le_bytes(reader.array()?),
                wire::MODES => fields.modes = u32::from_le_bytes(reader.array()?),
                wire::FLAGS => fields.flags = u32::from_le_bytes(reader.array()?),
                wire::INSTANCE => fields.instance = u32::from_le_bytes(reader.array()?),
                wire::NAME => fields.name = reader.text()?,
                wire::CONTACT => fields.contact = reader.text()?,
                wire::KEY => {
                    fields.key = Some(reader.bytes()?.try_into().or(Err(ParseError::KeySize))?);
                }
                _ => reader.skip(tag & wire::TYPE_MASK)?,
            }
        }
        Ok(match kind {
            wire::PROBE => Self::Probe { game: fields.game },
            _ => Self::Announce(fields),
        })
    }
}

/// The part of a datagram that is still to be read.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], ParseError> {
        let (value, rest) = self.0.split_first_chunk().ok_or(ParseError::Truncated)?;
        self.0 = rest;
        Ok(*value)
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], ParseError> {
        self.0.split_off(..length).ok_or(ParseError::Truncated)
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'a [u8], ParseError> {
        let length = u16::from_le_bytes(self.array()?);
        self.take(length.into())
    }

    #[inline]
    fn text(&mut self) -> Result<Text<'a>, ParseError> {
        match self.bytes()? {
            bytes if bytes.len() > MAX_TEXT => Err(ParseError::TextTooLong),
            bytes => Ok(Text::new(bytes)),
        }
    }

    #[inline]
    fn skip(&mut self, value_type: u8) -> Result<(), ParseError> {
        match value_type {
            ..=wire::U64 => self.take(1 << value_type).map(drop),
            wire::BYTES => self.bytes().map(drop),
            _ => Err(ParseError::UnknownType),
        }
    }
}

/// What was wrong with a datagram. It is the sender's fault in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError {
    /// The magic, the kind or the size is not a beacon's.
    NotABeacon,
    /// A value runs past the end.
    Truncated,
    /// A field has type 5, 6 or 7, whose size nobody knows.
    UnknownType,
    /// A name or contact is longer than [`MAX_TEXT`].
    TextTooLong,
    /// The key is not 32 bytes.
    KeySize,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotABeacon => "the datagram is not a beacon",
            Self::Truncated => "the beacon ends in the middle of a field",
            Self::UnknownType => "the beacon has a field of an unknown type",
            Self::TextTooLong => "the beacon's name or contact is over 64 bytes",
            Self::KeySize => "the beacon's key is not 32 bytes",
        })
    }
}

impl core::error::Error for ParseError {}
