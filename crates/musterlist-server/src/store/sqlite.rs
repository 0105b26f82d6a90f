//! The catalog in SQLite: one row for each app, token, ban and location, with its JSON.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Duration;

use musterlist_api::admin::Ban;
use rusqlite::{Connection, ErrorCode};
use serde::Serialize;
use serde_json::from_str;

use crate::StartError;
use crate::catalog::{AppRecord, Catalog};

/// Raise it with every change of what is stored, and add the step from the last one to `prepare`.
const FORMAT: u32 = 1;

/// A row's kind, its app's public id (empty for a location), and its own id.
type Key = (&'static str, String, String);

/// Rows to write, or with `None` to delete.
pub(super) struct Changes(Vec<(Key, Option<String>)>);

/// Holds SQLite's exclusive lock for as long as it lives, which keeps other processes out of the
/// data folder and which the system frees however we end.
pub(super) struct Database(Connection);

impl Database {
    pub(super) fn open(folder: &Path) -> Result<(Self, Catalog), StartError> {
        let path = folder.join("catalog.sqlite");
        let unusable = |cause: &dyn Error| StartError::Data(path.clone(), cause.to_string());
        let explain = |error: rusqlite::Error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => StartError::DataInUse(folder.to_owned()),
            _ => unusable(&error),
        };
        let database = Self(Connection::open(&path).map_err(explain)?);
        let format = database.lock().map_err(explain)?;
        if format > FORMAT {
            return Err(StartError::DataTooNew(folder.to_owned(), format));
        }
        database.prepare(format).map_err(explain)?;
        let catalog = database.read().map_err(|error| unusable(&*error))?;
        Ok((database, catalog))
    }

    /// Takes the lock without writing anything, and returns the stored format.
    fn lock(&self) -> rusqlite::Result<u32> {
        // A process that was killed a moment ago may not have let go yet.
        self.0.busy_timeout(Duration::from_millis(500))?;
        self.0.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; ROLLBACK",
        )?;
        self.0.pragma_query_value(None, "user_version", |row| row.get(0))
    }

    fn prepare(&self, format: u32) -> rusqlite::Result<()> {
        if format == 0 {
            self.0.execute_batch(
                "BEGIN;
                 CREATE TABLE records (
                     kind TEXT NOT NULL, app TEXT NOT NULL, id TEXT NOT NULL, json TEXT NOT NULL,
                     PRIMARY KEY (kind, app, id)
                 ) STRICT, WITHOUT ROWID;
                 PRAGMA user_version = 1;
                 COMMIT",
            )?;
        }
        Ok(())
    }

    fn read(&self) -> Result<Catalog, Box<dyn Error>> {
        let mut catalog = Catalog::default();
        let mut statement =
            self.0.prepare("SELECT kind, app, id, json FROM records ORDER BY kind != 'app'")?;
        for row in statement.query_map([], |row| row.try_into())? {
            let (kind, app, id, json): (String, String, String, String) = row?;
            match (kind.as_str(), catalog.apps.get_mut(&app)) {
                ("app", _) => _ = catalog.apps.insert(app, AppRecord::new(from_str(&json)?)),
                ("location", _) => _ = catalog.locations.insert(id, from_str(&json)?),
                ("token", Some(record)) => _ = record.tokens.insert(id, from_str(&json)?),
                ("ban", Some(record)) => {
                    let ban: Ban = from_str(&json)?;
                    record.bans.insert(ban.target.clone(), ban);
                }
                _ => return Err(format!("it holds a stray {kind:?} record").into()),
            }
        }
        Ok(catalog)
    }

    pub(super) fn write(&mut self, changes: &Changes) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        for ((kind, app, id), json) in &changes.0 {
            match json {
                Some(json) => transaction
                    .prepare_cached("REPLACE INTO records VALUES (?, ?, ?, ?)")?
                    .execute((kind, app, id, json))?,
                None => transaction
                    .prepare_cached("DELETE FROM records WHERE (kind, app, id) = (?, ?, ?)")?
                    .execute((kind, app, id))?,
            };
        }
        transaction.commit()
    }
}

pub(super) fn changes(before: &Catalog, after: &Catalog) -> Changes {
    let mut stale = rows(before, after);
    let mut changes: Vec<_> = rows(after, before)
        .into_iter()
        .filter(|(key, json)| stale.remove(key).as_ref() != Some(json))
        .map(|(key, json)| (key, Some(json)))
        .collect();
    changes.extend(stale.into_keys().map(|key| (key, None)));
    Changes(changes)
}

/// The rows of `catalog`, but for those of apps that are the same in `other`.
fn rows(catalog: &Catalog, other: &Catalog) -> BTreeMap<Key, String> {
    fn row(kind: &'static str, app: &str, id: &str, value: &impl Serialize) -> (Key, String) {
        let json = serde_json::to_string(value).expect("records have only string keys");
        ((kind, app.to_owned(), id.to_owned()), json)
    }
    let locations = catalog.locations.iter().map(|(id, place)| row("location", "", id, place));
    let mut rows: BTreeMap<_, _> = locations.collect();
    for (app, record) in &catalog.apps {
        if other.apps.get(app) != Some(record) {
            rows.extend([row("app", app, "", &record.app)]);
            rows.extend(record.tokens.iter().map(|(id, token)| row("token", app, id, token)));
            rows.extend(record.bans.iter().map(|(id, ban)| row("ban", app, &id.to_string(), ban)));
        }
    }
    rows
}
