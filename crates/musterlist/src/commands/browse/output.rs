//! Servers as a table and as JSON.

use std::cmp::Reverse;
use std::net::SocketAddr;

use musterlist_api::{IdentityKey, Row};
use musterlist_lan::{BrowserEvent, Server, ServerInfo, Version};
use serde::Serialize;
use serde_json::json;

use crate::terminal;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JsonRow<'a> {
    #[serde(flatten)]
    row: Row,
    sources: [&'static str; 1],
    addresses: &'a [SocketAddr],
    beacon: serde_json::Value,
    known_host: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct JsonEvent<'a> {
    event: &'static str,
    server: JsonRow<'a>,
}

/// The fullest first, as in the service's list.
pub(super) fn sorted<'a>(servers: impl Iterator<Item = &'a Server>) -> Vec<&'a Server> {
    let mut servers: Vec<_> = servers.collect();
    servers.sort_by_cached_key(|server| {
        (Reverse(server.info.players), server.addresses[0].to_string())
    });
    servers
}

pub(super) fn event(event: &BrowserEvent) -> JsonEvent<'_> {
    JsonEvent { event: event.change.as_str(), server: row(&event.server) }
}

pub(super) fn row(server: &Server) -> JsonRow<'_> {
    let (info, address) = (&server.info, server.addresses[0]);
    let Version { wire, major, minor } = info.version;
    let key = info.key.map(IdentityKey);
    JsonRow {
        row: Row {
            server_id: address.to_string(),
            name: info.name.clone(),
            ip: address.ip(),
            port: address.port(),
            players: info.players.into(),
            max_players: info.capacity.into(),
            version: Some(version(info)),
            meta: None,
            identity_key: key,
            instance: Some(info.instance).filter(|&instance| instance != 0),
        },
        sources: ["lan"],
        addresses: &server.addresses,
        beacon: json!({
            "game": info.game, "wire": wire, "major": major, "minor": minor, "port": info.port,
            "players": info.players, "capacity": info.capacity, "modes": info.modes,
            "flags": info.flags, "instance": info.instance, "name": info.name,
            "contact": info.contact, "key": key,
        }),
        known_host: server.known_host.as_deref(),
    }
}

pub(super) fn table(servers: &[&Server], with_game: bool) -> String {
    let skipped = usize::from(!with_game);
    let header = ["GAME", "NAME", "PLAYERS", "VERSION", "ADDRESS", "NOTES", "CONTACT"];
    let cells = |server: &&Server| {
        let info = &server.info;
        let cells = [
            format!("{:#010x}", info.game),
            info.name.clone(),
            format!("{}/{}", info.players, info.capacity),
            version(info),
            server.addresses[0].to_string(),
            notes(server),
            info.contact.clone(),
        ];
        cells[skipped..].to_vec()
    };
    terminal::table(&header[skipped..], servers.iter().map(cells))
}

fn version(info: &ServerInfo) -> String {
    format!("{}.{}", info.version.major, info.version.minor)
}

fn notes(server: &Server) -> String {
    let notes = [
        server.info.needs_login().then(|| "login needed".to_owned()),
        server.info.allows_signup().then(|| "open for sign-up".to_owned()),
        server.known_host.as_ref().map(|host| format!("claims the key of {host}")),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
