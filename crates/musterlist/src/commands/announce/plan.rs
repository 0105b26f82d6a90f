//! What to announce about one server: its settings, checked, and how a reading completes them.

use std::fmt::Display;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use musterlist_client::lan::Config;
use musterlist_client::lan::beacon::MAX_TEXT;
use musterlist_client::lan::socket::interfaces;
use musterlist_client::{BeaconConfig, Description, EchoSocket, HostConfig, ListingConfig};

use super::settings::{LanAnnounceArgs, Settings};
use super::source::{GameState, Reading, Source};
use crate::commands::lan::log;
use crate::connection::ServiceArgs;

const HOST: &str = "host";

pub(crate) struct Plan {
    /// Which of a file's servers this is, for the log.
    pub(crate) label: Option<String>,
    pub(crate) source: Option<Source>,
    pub(crate) config: HostConfig,
    /// What the flags say. A name or a port that they leave out is empty or zero.
    pub(crate) given: Description,
    host: Option<String>,
}

impl Plan {
    pub(super) fn new(settings: &Settings, connection: &ServiceArgs) -> anyhow::Result<Self> {
        let source = (settings.status_file.clone().map(Source::File))
            .or(settings.a2s.clone().map(Source::A2s))
            .or(settings.minecraft.clone().map(Source::Minecraft));
        let mut config = HostConfig::new();
        config.lan = settings.beacon.game.map(|game| beacon(game, settings)).transpose()?;
        if let Some(token) = settings.listing.token.as_ref().filter(|token| !token.is_empty()) {
            let mut list = ListingConfig::new(&connection.service()?, token);
            list.service.require_protection()?;
            list.bind = settings.listing.bind;
            list.a2s_port = settings.a2s.as_ref().map(|target| target.port);
            config.list = Some(list);
        }
        let host = settings.listing.host.clone();
        let plan = Self { label: None, source, config, given: description(settings), host };
        plan.validate()?;
        Ok(plan)
    }

    fn validate(&self) -> anyhow::Result<()> {
        let Self { given, config, source, .. } = self;
        ensure!(
            config.lan.is_some() || config.list.is_some(),
            "nowhere to announce: give --game ID for the LAN, --token TOKEN for a service, or both"
        );
        ensure!(!given.name.is_empty() || source.is_some(), "--name is required");
        ensure!(given.port != 0 || matches!(source, Some(Source::File(_))), "--port is required");
        ensure!(
            config.lan.as_ref().is_none_or(|lan| lan.network.port != given.port),
            "the game and its beacons cannot share port {}; pick another --lan-port on both sides",
            given.port
        );
        if config.list.is_some() {
            let name = if given.name.is_empty() { "to come".into() } else { given.name.clone() };
            Description { name, port: given.port.max(1), ..given.clone() }.checked()?;
        }
        Ok(())
    }

    /// The whole server, given the last good reading of its source, if it has one.
    pub(crate) fn describe(&self, reading: Option<&Reading>) -> anyhow::Result<Description> {
        let given = self.given.clone();
        let mut server = match reading.cloned() {
            None => given,
            Some(Reading::Game(state)) => self.with_game(state),
            Some(Reading::File(file)) => Description {
                name: file.name.unwrap_or(given.name),
                port: file.port.unwrap_or(given.port),
                players: file.players.unwrap_or(given.players),
                max_players: file.max_players.unwrap_or(given.max_players),
                ip: file.ip.or(given.ip),
                server_id: file.server_id.or(given.server_id),
                query_port: file.query_port.or(given.query_port),
                version: file.version.or(given.version),
                meta: file.meta.or(given.meta),
                identity_key: file.identity_key.or(given.identity_key),
                instance: file.instance,
            },
        };
        if let Some(host) = &self.host {
            server.meta = Some(server.meta.unwrap_or_default().with(HOST, host.as_str()));
        }
        ensure!(!server.name.is_empty(), "neither --name nor the status file gives a name");
        ensure!(server.port != 0, "neither --port nor the status file gives a port");
        if self.config.list.is_some() {
            server.checked().context("the service would refuse this")?;
        }
        Ok(server)
    }

    /// The counts are the game's. For the rest, what the operator gave comes first.
    fn with_game(&self, state: GameState) -> Description {
        let mut server = self.given.clone();
        server.players = state.players;
        server.max_players = state.max_players;
        server.version = server.version.or(state.version);
        if server.name.is_empty() {
            server.name = state.name;
        }
        let mut found = state.meta;
        // A game that answers at a public address is there, wherever we ourselves run.
        if is_public(state.address.ip()) {
            server.ip = server.ip.or(Some(state.address.ip()));
            if let Some(name) = state.dns_name {
                found.push((HOST, name.into()));
            }
        }
        for (key, value) in found {
            let meta = server.meta.get_or_insert_default();
            if meta.get(key).is_none() {
                *meta = meta.with(key, value);
            }
        }
        server
    }

    /// What in a good reading may not be what the operator meant.
    pub(crate) fn reading_warning(&self, reading: &Reading) -> Option<String> {
        match reading {
            Reading::File(file) => (!file.unknown.is_empty()).then(|| {
                format!(
                    "the status file's {} is no heartbeat field, so it is ignored",
                    file.unknown.join(", ")
                )
            }),
            Reading::Game(state) => {
                let game = state.address.ip();
                let has_given_ip = self.given.ip.is_some();
                let is_here = || {
                    let mut own = interfaces()
                        .into_iter()
                        .flatten()
                        .flat_map(|interface| interface.addresses);
                    game.is_loopback() || game.is_unspecified() || own.any(|net| net.addr() == game)
                };
                (!has_given_ip && !is_public(game) && !is_here()).then(|| format!(
                    "the game answers at {game}, but is announced at this machine's address; if \
                     players connect there, give --ip {game}, or for the LAN run this there"
                ))
            }
        }
    }

    /// Whether the default echo port had to be left to a game.
    pub(crate) fn lacks_echo_port(&self) -> bool {
        self.config.list.as_ref().is_some_and(|list| list.echo == EchoSocket::Game)
    }

    pub(crate) fn log(&self, line: impl Display) {
        match &self.label {
            Some(label) => log(format_args!("[{label}] {line}")),
            None => log(line),
        }
    }
}

pub(crate) const NO_ECHO_PORT: &str = "this app verifies by udp-echo, and the port above the \
    game's belongs to a game too: give a free one as --query-port";

/// By default the echo takes the port above the game's, which must not lock out a game that we know
/// to need it.
pub(super) fn keep_echo_off_game_ports(plans: &mut [Plan]) {
    let a2s_port = |plan: &Plan| plan.config.list.as_ref()?.a2s_port;
    let taken: Vec<u16> =
        plans.iter().flat_map(|plan| [Some(plan.given.port), a2s_port(plan)]).flatten().collect();
    for Plan { config, given, .. } in plans {
        let collides = given.port.checked_add(1).is_some_and(|port| taken.contains(&port));
        if collides
            && given.query_port.is_none()
            && let Some(list) = &mut config.list
        {
            list.echo = EchoSocket::Game;
        }
    }
}

fn is_public(ip: IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(ip.is_unspecified() || is_link_local || musterlist_server::is_private(ip))
}

fn beacon(game: u32, settings: &Settings) -> anyhow::Result<BeaconConfig> {
    let LanAnnounceArgs { wire, modes, flags, .. } = settings.beacon;
    let contact = settings.beacon.contact.clone().unwrap_or_default();
    // Half an address reaches nobody, or somebody else, so a contact is never shortened.
    ensure!(contact.len() <= MAX_TEXT, "--contact is over {MAX_TEXT} bytes; shorten it");
    let network = Config { bind: settings.listing.bind, ..settings.lan.config()? };
    Ok(BeaconConfig { game, wire, modes, flags, contact, network })
}

fn description(settings: &Settings) -> Description {
    let listing = &settings.listing;
    let mut meta = listing.typed_meta.clone();
    for (key, value) in &listing.meta {
        meta = Some(meta.unwrap_or_default().with(key, value.as_str()));
    }
    Description {
        name: settings.name.clone().unwrap_or_default(),
        port: settings.port.or(settings.minecraft.as_ref().map(|at| at.port)).unwrap_or_default(),
        players: settings.players,
        max_players: settings.max_players,
        ip: listing.ip,
        server_id: listing.server_id.clone(),
        query_port: listing.query_port,
        version: settings.game_version.clone(),
        meta,
        identity_key: settings.key,
        instance: None,
    }
}
