//! The catalog as both stores keep it: one record for each app, token, ban and location.

use std::collections::BTreeMap;
use std::error::Error;

use musterlist_api::admin::Ban;
use serde::{Deserialize, Serialize};
use serde_json::from_str;

use crate::catalog::{AppRecord, Catalog};

/// A record's kind, its app's public id (empty for a location), and its own id.
pub(super) type Key = (String, String, String);

/// Records to write, as JSON, or with `None` to delete.
#[derive(Serialize, Deserialize)]
pub(super) struct Changes(pub(super) Vec<(Key, Option<String>)>);

impl Changes {
    pub(super) fn between(before: &Catalog, after: &Catalog) -> Self {
        let mut stale = records(before, after);
        let mut changes: Vec<_> = records(after, before)
            .into_iter()
            .filter(|(key, json)| stale.remove(key).as_ref() != Some(json))
            .map(|(key, json)| (key, Some(json)))
            .collect();
        changes.extend(stale.into_keys().map(|key| (key, None)));
        Self(changes)
    }

    pub(super) fn apply_to(mut self, catalog: &mut Catalog) -> Result<(), Box<dyn Error>> {
        self.0.sort_by_key(|((kind, ..), _)| kind != "app");
        for ((kind, app, id), json) in self.0 {
            match (kind.as_str(), catalog.apps.get_mut(&app), json) {
                ("app", Some(record), Some(json)) => record.app = from_str(&json)?,
                ("app", None, Some(json)) => {
                    catalog.apps.insert(app, AppRecord::new(from_str(&json)?));
                }
                ("app", _, None) => _ = catalog.apps.remove(&app),
                ("location", _, Some(json)) => _ = catalog.locations.insert(id, from_str(&json)?),
                ("location", _, None) => _ = catalog.locations.remove(&id),
                ("token", Some(record), Some(json)) => {
                    record.tokens.insert(id, from_str(&json)?);
                }
                ("token", Some(record), None) => _ = record.tokens.remove(&id),
                ("ban", Some(record), Some(json)) => {
                    let ban: Ban = from_str(&json)?;
                    record.bans.insert(ban.target.clone(), ban);
                }
                ("ban", Some(record), None) => record.bans.retain(|ban, _| ban.to_string() != id),
                // It went with its app.
                ("token" | "ban", None, None) => {}
                _ => return Err(format!("it holds a stray {kind:?} record").into()),
            }
        }
        Ok(())
    }
}

/// The records of `catalog`, but for those of apps that are the same in `other`.
fn records(catalog: &Catalog, other: &Catalog) -> BTreeMap<Key, String> {
    fn one(kind: &str, app: &str, id: &str, value: &impl Serialize) -> (Key, String) {
        ((kind.to_owned(), app.to_owned(), id.to_owned()), json(value))
    }
    let locations = catalog.locations.iter().map(|(id, place)| one("location", "", id, place));
    let mut all: BTreeMap<_, _> = locations.collect();
    for (app, record) in &catalog.apps {
        if other.apps.get(app) != Some(record) {
            all.extend([one("app", app, "", &record.app)]);
            all.extend(record.tokens.iter().map(|(id, token)| one("token", app, id, token)));
            all.extend(record.bans.iter().map(|(id, ban)| one("ban", app, &id.to_string(), ban)));
        }
    }
    all
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only string keys")
}
