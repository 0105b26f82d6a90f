//! What a server says about itself, in a form that outlives the packet.

use musterlist_beacon::{Announce, FLAG_LOGIN, FLAG_SIGNUP, Key};

/// The three numbers that must agree before a client can play on a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version {
    /// The version of the game's network protocol.
    pub wire: u16,
    /// The game's major version.
    pub major: u16,
    /// The game's minor version.
    pub minor: u16,
}

impl Version {
    /// Takes major and minor from the start of a version such as `1.4.2`, `v1.4-beta` or `2`.
    /// Gives `None` when it starts with no number, or when one of the two is beyond 65,535.
    pub fn parse(wire: u16, text: &str) -> Option<Self> {
        fn number(text: &str) -> (&str, &str) {
            text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
        }
        // Minecraft servers put their software's name in front.
        let mut words =
            text.split_whitespace().map(|word| number(word.trim_start_matches(['v', 'V'])));
        let (major, rest) = words.find(|(digits, _)| !digits.is_empty())?;
        let minor = match rest.strip_prefix('.').map(number) {
            None | Some(("", _)) => 0,
            Some((digits, _)) => digits.parse().ok()?,
        };
        Some(Self { wire, major: major.parse().ok()?, minor })
    }
}

/// The content of an announce.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerInfo {
    /// Which game this is; see [`game_id`](musterlist_beacon::game_id).
    pub game: u32,
    /// Which clients can play here.
    pub version: Version,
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
    /// Tells one run of a server from the next. Leave it 0, and the announcer picks one.
    pub instance: u32,
    /// At most 64 bytes when announced; see [`shorten`](musterlist_beacon::shorten). One that was
    /// heard may hold markup and control characters.
    pub name: String,
    /// How to reach whoever runs the server, under the same rules as the name.
    pub contact: String,
    /// The identity that the server claims.
    pub key: Option<Key>,
}

impl ServerInfo {
    /// Whether players must log in.
    pub fn needs_login(&self) -> bool {
        self.flags & FLAG_LOGIN != 0
    }

    /// Whether players can make an account on the server.
    pub fn allows_signup(&self) -> bool {
        self.flags & FLAG_SIGNUP != 0
    }
}

impl From<Announce<'_>> for ServerInfo {
    fn from(announce: Announce<'_>) -> Self {
        Self {
            game: announce.game,
            version: Version { wire: announce.wire, major: announce.major, minor: announce.minor },
            port: announce.port,
            players: announce.players,
            capacity: announce.capacity,
            modes: announce.modes,
            flags: announce.flags,
            instance: announce.instance,
            name: announce.name.to_string(),
            contact: announce.contact.to_string(),
            key: announce.key.copied(),
        }
    }
}

impl<'a> From<&'a ServerInfo> for Announce<'a> {
    fn from(info: &'a ServerInfo) -> Self {
        Self {
            game: info.game,
            wire: info.version.wire,
            major: info.version.major,
            minor: info.version.minor,
            port: info.port,
            players: info.players,
            capacity: info.capacity,
            modes: info.modes,
            flags: info.flags,
            instance: info.instance,
            name: info.name.as_str().into(),
            contact: info.contact.as_str().into(),
            key: info.key.as_ref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_give_their_first_two_numbers() {
        let parse = |text| Version::parse(0, text).map(|version| (version.major, version.minor));
        for text in ["1.4", "1.4.2", "v1.4-beta", " 1.04.99999 ", "1.4rc1", "Paper 1.4.2"] {
            assert_eq!(parse(text), Some((1, 4)), "{text}");
        }
        for text in ["2", "2.x", "2-rc.1"] {
            assert_eq!(parse(text), Some((2, 0)), "{text}");
        }
        for text in ["", "beta", "-1", "65536.1", "1.65536"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
