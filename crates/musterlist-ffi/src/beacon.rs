//! The beacon codec.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use musterlist_client::game_id;
use musterlist_client::lan::beacon::{self, Packet};
use musterlist_client::lan::{ServerInfo, Version};

use crate::error::{Failure, Result, guard, musterlist_result, required};
use crate::input::{self, Growable, text, utf8};
use crate::output::printable;

/// The longest datagram that can be a beacon. Receive into a larger buffer.
pub const MUSTERLIST_MAX_PACKET: usize = 512;
/// Room for a beacon's 64 bytes of text, even if each one has to be replaced by U+FFFD.
pub const MUSTERLIST_TEXT_SIZE: usize = 196;
/// In a beacon's `flags`: players must log in.
pub const MUSTERLIST_FLAG_LOGIN: u32 = 1;
/// In a beacon's `flags`: players can make an account on the server.
pub const MUSTERLIST_FLAG_SIGNUP: u32 = 2;

// cbindgen reads only literals.
const _: () = assert!(
    MUSTERLIST_MAX_PACKET == beacon::MAX_PACKET
        && MUSTERLIST_TEXT_SIZE > 3 * beacon::MAX_TEXT
        && MUSTERLIST_FLAG_LOGIN == beacon::FLAG_LOGIN
        && MUSTERLIST_FLAG_SIGNUP == beacon::FLAG_SIGNUP
        && size_of::<musterlist_beacon>() == std::mem::offset_of!(musterlist_beacon, key) + 32
);

/// The values of `musterlist_beacon.kind`.
#[repr(C)]
pub enum musterlist_beacon_kind {
    /// "I am here."
    Announce = 0,
    /// "Who is there?" It has only `game`.
    Probe = 1,
}

const ANNOUNCE: u16 = musterlist_beacon_kind::Announce as u16;
const PROBE: u16 = musterlist_beacon_kind::Probe as u16;

/// One beacon packet. Anyone can forge one, so what it says is a claim.
#[repr(C)]
pub struct musterlist_beacon {
    /// sizeof(musterlist_beacon).
    pub size: usize,
    /// One of MUSTERLIST_BEACON_KIND_*.
    pub kind: u16,
    /// The version of the game's network protocol.
    pub wire: u16,
    /// The game's major version.
    pub major: u16,
    /// The game's minor version.
    pub minor: u16,
    /// The port that players connect to.
    pub port: u16,
    /// Players now.
    pub players: u16,
    /// Players at most.
    pub capacity: u16,
    /// 1 if `key` counts, and otherwise 0.
    pub has_key: u16,
    /// Which game this is; see musterlist_game_id().
    pub game: u32,
    /// Bits whose meaning is up to the game.
    pub modes: u32,
    /// Any of MUSTERLIST_FLAG_*; other bits pass through.
    pub flags: u32,
    /// A random number that differs for each run of the server.
    pub instance: u32,
    /// The name to show; at most 64 bytes can be sent.
    pub name: [c_char; MUSTERLIST_TEXT_SIZE],
    /// How to reach whoever runs the server; at most 64 bytes can be sent.
    pub contact: [c_char; MUSTERLIST_TEXT_SIZE],
    /// The identity that the server claims.
    pub key: [u8; 32],
}

// SAFETY: it has only numbers, and the assertion above shows that `key` ends it.
unsafe impl Growable for musterlist_beacon {
    const NAME: &str = "beacon";
}

/// The number that a game's name stands for in a beacon, by the rule of `musterlist_config.game`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_game_id(
    game: *const c_char,
    out: Option<&mut MaybeUninit<u32>>,
) -> musterlist_result {
    guard(|| {
        // SAFETY: the header's contract.
        let game = required(unsafe { text(game, "game") }?, "game")?;
        required(out, "out")?.write(game_id(game).map_err(Failure::invalid)?);
        Ok(())
    })
}

/// Writes a packet into `buffer`, for which MUSTERLIST_MAX_PACKET bytes are always enough, and
/// sets `*length`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_beacon_build(
    beacon: *const musterlist_beacon,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> musterlist_result {
    guard(|| {
        let buffer = required(ptr::NonNull::new(buffer), "buffer")?;
        let length = required(length, "length")?;
        // SAFETY: the header's contract.
        let beacon = unsafe { input::read(beacon) }?;
        let mut packet = [0; MUSTERLIST_MAX_PACKET];
        let room = &mut packet[..capacity.min(MUSTERLIST_MAX_PACKET)];
        let built = match beacon.kind {
            PROBE => Packet::Probe { game: beacon.game }.build(room),
            _ => Packet::Announce((&beacon.info()?).into()).build(room),
        };
        let built = *length.write(built.map_err(Failure::invalid)?);
        // SAFETY: the buffer has `capacity` bytes, and no more than that were built.
        unsafe { ptr::copy_nonoverlapping(packet.as_ptr(), buffer.as_ptr(), built) };
        Ok(())
    })
}

/// Reads one whole datagram into `*beacon`, whose `size` must be set. What is no beacon gives
/// MUSTERLIST_RESULT_INVALID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_beacon_parse(
    datagram: *const u8,
    length: usize,
    beacon: *mut musterlist_beacon,
) -> musterlist_result {
    guard(|| {
        // SAFETY: the header's contract.
        let datagram = unsafe { input::bytes(datagram, length, "datagram") }?;
        let parsed = match Packet::parse(datagram).map_err(Failure::invalid)? {
            Packet::Announce(announce) => (&ServerInfo::from(announce)).into(),
            Packet::Probe { game } => {
                musterlist_beacon { kind: PROBE, game, ..(&ServerInfo::default()).into() }
            }
        };
        // SAFETY: the header's contract.
        unsafe { input::write(beacon, &parsed) }
    })
}

impl musterlist_beacon {
    pub(crate) fn info(&self) -> Result<ServerInfo> {
        if self.kind != ANNOUNCE {
            let kind = self.kind;
            return Err(Failure::invalid(format_args!("beacon.kind {kind} is not an announce")));
        }
        if self.has_key > 1 {
            return Err(Failure::invalid("beacon.has_key must be 0 or 1"));
        }
        Ok(ServerInfo {
            game: self.game,
            version: Version { wire: self.wire, major: self.major, minor: self.minor },
            port: self.port,
            players: self.players,
            capacity: self.capacity,
            modes: self.modes,
            flags: self.flags,
            instance: self.instance,
            name: from_array(&self.name, "beacon.name")?,
            contact: from_array(&self.contact, "beacon.contact")?,
            key: (self.has_key == 1).then_some(self.key),
        })
    }
}

impl From<&ServerInfo> for musterlist_beacon {
    fn from(info: &ServerInfo) -> Self {
        Self {
            size: size_of::<Self>(),
            kind: ANNOUNCE,
            wire: info.version.wire,
            major: info.version.major,
            minor: info.version.minor,
            port: info.port,
            players: info.players,
            capacity: info.capacity,
            has_key: info.key.is_some().into(),
            game: info.game,
            modes: info.modes,
            flags: info.flags,
            instance: info.instance,
            name: to_array(&info.name),
            contact: to_array(&info.contact),
            key: info.key.unwrap_or_default(),
        }
    }
}

fn from_array(array: &[c_char; MUSTERLIST_TEXT_SIZE], name: &str) -> Result<String> {
    let bytes = array.map(|unit| unit.to_ne_bytes()[0]);
    let text = CStr::from_bytes_until_nul(&bytes)
        .map_err(|_| Failure::invalid(format_args!("{name} does not end with NUL")))?;
    utf8(text, name).map(str::to_owned)
}

fn to_array(text: &str) -> [c_char; MUSTERLIST_TEXT_SIZE] {
    let mut array = [0; MUSTERLIST_TEXT_SIZE];
    for (unit, byte) in array[..MUSTERLIST_TEXT_SIZE - 1].iter_mut().zip(printable(text).bytes()) {
        *unit = c_char::from_ne_bytes([byte]);
    }
    array
}
