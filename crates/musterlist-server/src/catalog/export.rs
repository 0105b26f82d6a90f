//! The whole catalog as one document, which moves it to another service.

use std::collections::HashSet;

use musterlist_api::admin::{App, Ban};
use musterlist_api::{Invalid, Location};
use serde::{Deserialize, Serialize};

use super::{Catalog, TokenRecord};
use crate::refusal::Refusal;

const FORMAT: u32 = 1;

/// Every app, token, ban and location. Tokens are hashes: they go on working, and cannot be read.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Export {
    /// The version of this format.
    musterlist: u32,
    apps: Vec<ExportedApp>,
    locations: Vec<Location>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
struct ExportedApp {
    #[serde(flatten)]
    app: App,
    tokens: Vec<TokenRecord>,
    bans: Vec<Ban>,
}

impl Catalog {
    pub(crate) fn export(&self) -> Export {
        let apps = self.apps.values().map(|record| ExportedApp {
            app: record.app.clone(),
            tokens: record.tokens.values().cloned().collect(),
            bans: record.bans.values().cloned().collect(),
        });
        let locations = self.locations.values().cloned().collect();
        Export { musterlist: FORMAT, apps: apps.collect(), locations }
    }

    /// Adds what `export` holds, whose settings win. Nothing is removed, and nothing is unrevoked.
    pub(crate) fn import(&mut self, export: Export) -> Result<(), Refusal> {
        if export.musterlist != FORMAT {
            let rule = format_args!("has format {}: upgrade this service", export.musterlist);
            return Err(Invalid::new("the export", rule).into());
        }
        for location in export.locations {
            location.check().map_err(within("location", &location.id))?;
            self.locations.insert(location.id.clone(), location);
        }
        for ExportedApp { app, tokens, bans } in export.apps {
            app.check().map_err(within("app", &app.public_id))?;
            let record = self.put_app(app)?;
            for mut new in tokens {
                if !new.token.location.as_deref().is_none_or(Location::is_id) {
                    let invalid = Invalid::new("location", "is not a location id");
                    return Err(within("token", &new.token.token_id)(invalid).into());
                }
                let id = new.token.token_id.clone();
                new.token.revoked |= record.tokens.get(&id).is_some_and(|old| old.token.revoked);
                record.tokens.insert(id, new);
            }
            for ban in bans {
                ban.check().map_err(within("the ban on", &ban.target.to_string()))?;
                record.bans.insert(ban.target.clone(), ban);
            }
        }
        let mut hashes = HashSet::new();
        let mut tokens = self.apps.values().flat_map(|record| record.tokens.values());
        match tokens.find(|record| !hashes.insert(record.sha256)) {
            Some(twin) => {
                let id = &twin.token.token_id;
                Err(Refusal::Conflict(format!("token {id:?} has the same secret as another")))
            }
            None => Ok(()),
        }
    }
}

/// Adds to a broken rule which record broke it.
fn within(kind: &str, id: &str) -> impl FnOnce(Invalid) -> Invalid {
    move |Invalid { field, rule }| Invalid::new(field, format_args!("{rule} (in {kind} {id:?})"))
}
