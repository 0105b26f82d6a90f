//! Servers as a table and as JSON.

use std::net::SocketAddr;

use musterlist_api::{IdentityKey, Row};
use musterlist_client::Server;
use musterlist_client::lan::{Change, ServerInfo, Version};
use serde::Serialize;
use serde_json::json;

use crate::terminal;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JsonRow<'a> {
    #[serde(flatten)]
    row: &'a Row,
    sources: &'static [&'static str],
    addresses: Vec<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    beacon: Option<serde_json::Value>,
    known_host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ms: Option<u32>,
}

#[derive(Serialize)]
pub(super) struct JsonEvent<'a> {
    event: &'static str,
    server: JsonRow<'a>,
}

pub(super) fn event(change: Change, server: &Server) -> JsonEvent<'_> {
    JsonEvent { event: change.as_str(), server: row(server) }
}

pub(super) fn row(server: &Server) -> JsonRow<'_> {
    JsonRow {
        row: &server.row,
        sources: sources(server),
        addresses: server.addresses(),
        beacon: server.lan.as_ref().map(|lan| beacon(&lan.info)),
        known_host: server.known_host.as_deref(),
        latency_ms: server.latency_ms.filter(|_| server.listed),
    }
}

fn sources(server: &Server) -> &'static [&'static str] {
    match (server.lan.is_some(), server.listed) {
        (true, true) => &["lan", "list"],
        (true, false) => &["lan"],
        (false, _) => &["list"],
    }
}

fn beacon(info: &ServerInfo) -> serde_json::Value {
    let Version { wire, major, minor } = info.version;
    json!({
        "game": info.game, "wire": wire, "major": major, "minor": minor, "port": info.port,
        "players": info.players, "capacity": info.capacity, "modes": info.modes,
        "flags": info.flags, "instance": info.instance, "name": info.name,
        "contact": info.contact, "key": info.key.map(IdentityKey),
    })
}

/// The columns that only some tables have.
pub(super) struct Columns<'a> {
    pub(super) game: bool,
    pub(super) sources: bool,
    pub(super) meta: Vec<&'a str>,
}

type Column<'a> = (&'a str, Box<dyn Fn(&Server) -> Option<String> + 'a>);

/// A column that would be empty is left out.
pub(super) fn table(servers: &[Server], extra: &Columns<'_>) -> String {
    let heard = |cell: fn(&ServerInfo) -> String| {
        move |server: &Server| {
            Some(cell(&server.lan.as_ref()?.info)).filter(|text| !text.is_empty())
        }
    };
    let game = heard(|info| format!("{:#010x}", info.game));
    let mut columns: Vec<Column<'_>> = vec![
        ("GAME", Box::new(|s| game(s).filter(|_| extra.game))),
        ("NAME", Box::new(|s| Some(s.row.name.clone()))),
        ("PLAYERS", Box::new(|s| Some(format!("{}/{}", s.row.players, s.row.max_players)))),
        ("VERSION", Box::new(|s| s.row.version.clone())),
        ("ADDRESS", Box::new(|s| s.addresses().first().map(ToString::to_string))),
        ("FROM", Box::new(|s| extra.sources.then(|| sources(s).join("+")))),
        ("PING", Box::new(|s| s.latency_ms.filter(|_| s.listed).map(|ms| format!("{ms} ms")))),
    ];
    for &key in &extra.meta {
        columns
            .push((key, Box::new(move |s| Some(s.row.meta.as_ref()?.get(key)?.text().to_owned()))));
    }
    columns.push(("NOTES", Box::new(notes)));
    columns.push(("CONTACT", Box::new(heard(|info| info.contact.clone()))));
    columns.retain(|(name, cell)| *name == "NAME" || servers.iter().any(|s| cell(s).is_some()));

    let header: Vec<String> = columns.iter().map(|(name, _)| terminal::text(name)).collect();
    let cells = |server| columns.iter().map(|(_, cell)| cell(server).unwrap_or_default()).collect();
    terminal::table(&Vec::from_iter(header.iter().map(String::as_str)), servers.iter().map(cells))
}

fn notes(server: &Server) -> Option<String> {
    let info = server.lan.as_ref().map(|lan| &lan.info);
    let notes = [
        info.is_some_and(ServerInfo::needs_login).then(|| "login needed".to_owned()),
        info.is_some_and(ServerInfo::allows_signup).then(|| "open for sign-up".to_owned()),
        server.known_host.as_ref().map(|host| format!("claims the key of {host}")),
    ];
    notes.into_iter().flatten().reduce(|first, second| format!("{first}, {second}"))
}
