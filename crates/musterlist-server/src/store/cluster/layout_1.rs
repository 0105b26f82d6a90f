//! The live servers in the keys of musterlist 0.1. Its catalog needs no such step, since that has
//! the same layout today.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use musterlist_api::{Row, VerificationMode};
use musterlist_registry::{Listing, Moment, Reachability, RegistryState, Sender};
use redis::aio::MultiplexedConnection;
use redis::cmd;
use serde::Deserialize;

use super::fault::Fault;
use crate::catalog::Catalog;
use crate::store::snapshot::SnapshotReader;

/// For each app, whether it is open and when its mode last changed.
const APPS: &str = "{musterlist}:apps";
/// For each `APP ID`, when it expires.
const DEADLINES: &str = "{musterlist}:deadlines";
const OTHER_KEYS: [&str; 2] = ["{musterlist}:changes", "{musterlist}:editions"];
const KEYS_OF_AN_APP: [&str; 5] = ["entries", "listings", "by-address", "counts", "never-passed"];
const SERVERS_A_READ: usize = 256;

#[derive(Deserialize)]
struct StoredListing {
    row: Row,
    source: IpAddr,
    query_port: Option<NonZeroU16>,
    digest: u64,
}

pub(super) async fn read(
    connection: &mut MultiplexedConnection,
    catalog: &Catalog,
    now: Moment,
    life: Duration,
) -> Result<SnapshotReader, Fault> {
    let mut reader = SnapshotReader::default();
    let apps: Vec<(String, String)> = cmd("HGETALL").arg(APPS).query_async(connection).await?;
    for (app, settings) in apps {
        let Some(mode) = catalog.app(&app).map(|record| record.rules.app.verification) else {
            continue;
        };
        let mode_since = number(settings.split(' ').nth(1))?;
        reader.open_app(&app, RegistryState::new(now), catalog);
        let mut cursor = 0;
        loop {
            let servers;
            (cursor, servers) = read_page(connection, &app, cursor).await?;
            for (listing, entry, deadline) in servers {
                let StoredListing { row, source, query_port, digest } =
                    serde_json::from_str(&listing).map_err(Fault::unreadable)?;
                let reachability = reachability(&entry, mode, mode_since, row.ip)?;
                let listing = Listing::new(row, Sender::at(source), query_port, digest);
                if let Some(app) = reader.current_app() {
                    app.add_listing(
                        &listing,
                        Moment(deadline as u64) - life,
                        life,
                        mode,
                        reachability,
                    );
                }
            }
            if cursor == 0 {
                break;
            }
        }
    }
    Ok(reader)
}

/// The next cursor, and for some servers their listing, their entry and their deadline.
async fn read_page(
    connection: &mut MultiplexedConnection,
    app: &str,
    cursor: u64,
) -> Result<(u64, Vec<(String, String, f64)>), Fault> {
    let mut scan = cmd("HSCAN");
    scan.arg(key(app, "listings")).arg(cursor).arg("COUNT").arg(SERVERS_A_READ);
    let (cursor, listings): (u64, Vec<(String, String)>) = scan.query_async(connection).await?;
    if listings.is_empty() {
        return Ok((cursor, Vec::new()));
    }
    let ids: Vec<&str> = listings.iter().map(|(id, _)| id.as_str()).collect();
    let names: Vec<String> = ids.iter().map(|id| format!("{app} {id}")).collect();
    let mut both = redis::pipe();
    both.cmd("HMGET").arg(key(app, "entries")).arg(&ids).cmd("ZMSCORE").arg(DEADLINES).arg(&names);
    let (entries, deadlines): (Vec<Option<String>>, Vec<Option<f64>>) =
        both.query_async(connection).await?;
    let servers = listings.into_iter().zip(entries).zip(deadlines);
    let whole = servers.filter_map(|(((_, listing), entry), end)| Some((listing, entry?, end?)));
    Ok((cursor, whole.collect()))
}

/// An entry has ten words. The sixth is when its probing began, and the last is its verdict or `-`.
fn reachability(
    entry: &str,
    mode: VerificationMode,
    mode_since: u64,
    ip: IpAddr,
) -> Result<Reachability, Fault> {
    let began = number(entry.split(' ').nth(5))?;
    match entry.split(' ').nth(9) {
        Some(verdict) if verdict != "-" && began >= mode_since => {
            serde_json::from_str(verdict).map_err(Fault::unreadable)
        }
        _ => Ok(Reachability::new(mode, ip)),
    }
}

fn number(word: Option<&str>) -> Result<u64, Fault> {
    word.unwrap_or_default().parse().map_err(Fault::unreadable)
}

fn key(app: &str, name: &str) -> String {
    format!("{{musterlist}}:{app}:{name}")
}

pub(super) async fn delete(connection: &mut MultiplexedConnection) -> Result<(), Fault> {
    let apps: Vec<String> = cmd("HKEYS").arg(APPS).query_async(connection).await?;
    for app in apps {
        let keys = KEYS_OF_AN_APP.map(|name| key(&app, name));
        cmd("UNLINK").arg(&keys).exec_async(connection).await?;
    }
    Ok(cmd("UNLINK").arg(APPS).arg(DEADLINES).arg(&OTHER_KEYS).exec_async(connection).await?)
}
