//! A description, as much of it as a beacon carries.

use musterlist_api::{Invalid, clean_name};
use musterlist_lan::beacon::{MAX_TEXT, shorten};
use musterlist_lan::socket::LanAnnouncer;
use musterlist_lan::{Config, ServerInfo, Version};

use crate::{Description, Error};

/// What a beacon says beyond the [`Description`], and where it goes.
#[derive(Clone, Debug, Default)]
pub struct BeaconConfig {
    /// Which game this is; see [`game_id`](crate::game_id).
    pub game: u32,
    /// The version of the game's network protocol.
    pub wire: u16,
    /// Bits whose meaning is up to the game.
    pub modes: u32,
    /// Whether a login is needed, and whether accounts can be made; see [`ServerInfo::flags`].
    pub flags: u32,
    /// How to reach whoever runs the server, in at most 64 bytes.
    pub contact: String,
    /// The beacon port, unicast targets and allowed networks.
    pub network: Config,
}

impl From<u32> for BeaconConfig {
    fn from(game: u32) -> Self {
        Self { game, ..Self::default() }
    }
}

impl BeaconConfig {
    fn info(&self, server: &Description) -> ServerInfo {
        let count = |count: u32| u16::try_from(count).unwrap_or(u16::MAX);
        let version = server.version.as_ref().and_then(|text| Version::parse(self.wire, text));
        // A beacon's only way to say that there is no room is to be full, and 0 means no limit.
        let full = server.locked.then(|| server.players.max(1));
        ServerInfo {
            game: self.game,
            version: version.unwrap_or(Version { wire: self.wire, major: 0, minor: 0 }),
            port: super::game_port(server),
            players: count(full.unwrap_or(server.players)),
            capacity: count(full.unwrap_or(server.max_players)),
            modes: self.modes,
            flags: self.flags,
            instance: server.instance.unwrap_or_default(),
            name: shorten(&clean_name(&server.name)).to_owned(),
            contact: self.contact.clone(),
            key: server.identity_key.map(|key| key.0),
        }
    }
}

/// A host's announcer on the LAN, with the settings from which each announce is made.
#[derive(Debug)]
pub(super) struct HostAnnouncer {
    pub(super) config: BeaconConfig,
    pub(super) announcer: LanAnnouncer,
}

impl HostAnnouncer {
    pub(super) fn open(config: BeaconConfig, server: &Description) -> Result<Self, Error> {
        if config.contact.len() > MAX_TEXT {
            return Err(Invalid::new("contact", "must be at most 64 bytes").into());
        }
        let action = format!("open the beacon port, UDP {}", config.network.port);
        let announcer = LanAnnouncer::open(config.info(server), config.network.clone())
            .map_err(|error| Error::system(action, error))?;
        Ok(Self { config, announcer })
    }

    pub(super) fn update(&mut self, server: &Description) {
        let updated = self.announcer.update(self.config.info(server));
        updated.expect("the name was shortened, and the contact checked");
    }
}

#[test]
fn a_locked_game_is_full_in_its_beacon() {
    for (players, locked, expected) in [(3, false, (3, 8)), (3, true, (3, 3)), (0, true, (1, 1))] {
        let server = Description { players, max_players: 8, locked, ..Description::default() };
        let info = BeaconConfig::from(7).info(&server);
        assert_eq!((info.players, info.capacity), expected);
    }
}
