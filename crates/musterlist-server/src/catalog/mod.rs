//! What operators create and must never lose: apps, tokens, bans and locations.

mod export;
mod rules;

use std::collections::BTreeMap;

pub(crate) use export::Export;
use musterlist_api::admin::{App, AppChange, Ban, BanTarget, IssuedToken, Token};
use musterlist_api::{Invalid, Location};
pub(crate) use rules::Rules;
use serde::{Deserialize, Serialize};

use crate::refusal::Refusal;
use crate::secret::TokenHash;

/// A plain value. An edit changes a copy, which takes effect once the store has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Catalog {
    /// By public id.
    pub(crate) apps: BTreeMap<String, AppRecord>,
    pub(crate) locations: BTreeMap<String, Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppRecord {
    pub(crate) app: App,
    /// By token id.
    pub(crate) tokens: BTreeMap<String, TokenRecord>,
    pub(crate) bans: BTreeMap<BanTarget, Ban>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct TokenRecord {
    #[serde(flatten)]
    pub(crate) token: Token,
    pub(crate) sha256: TokenHash,
}

impl Catalog {
    /// The app with this public id, or this name in any letter case.
    pub(crate) fn app(&self, id_or_name: &str) -> Result<&AppRecord, Refusal> {
        self.apps.get(id_or_name).or_else(|| self.named(id_or_name)).ok_or_else(|| {
            Refusal::NotFound(format!("no app has the name or public id {id_or_name:?}"))
        })
    }

    pub(crate) fn app_mut(&mut self, id_or_name: &str) -> Result<&mut AppRecord, Refusal> {
        let id = self.app(id_or_name)?.app.public_id.clone();
        Ok(self.apps.get_mut(&id).expect("it was just found"))
    }

    fn named(&self, name: &str) -> Option<&AppRecord> {
        let name = name.to_lowercase();
        self.apps.values().find(|record| record.app.name.to_lowercase() == name)
    }

    /// Adds an app under `fresh_id`, unless `settings` bring their own, and returns its id.
    pub(crate) fn create_app(
        &mut self,
        settings: AppChange,
        fresh_id: &str,
        date: u64,
    ) -> Result<String, Refusal> {
        let name = settings.name.clone().ok_or_else(|| Invalid::new("name", "is required"))?;
        let id = settings.public_id.clone().unwrap_or_else(|| fresh_id.to_owned());
        if self.apps.contains_key(&id) {
            return Err(Refusal::Conflict(format!("an app already has the public id {id}")));
        }
        self.put_app(App::new(id.clone(), name, date).changed(settings)?)?;
        Ok(id)
    }

    /// Adds an app or replaces its settings, keeping its tokens and bans.
    pub(crate) fn put_app(&mut self, app: App) -> Result<&mut AppRecord, Refusal> {
        if self.named(&app.name).is_some_and(|other| other.app.public_id != app.public_id) {
            let cure = "rename or delete that one, or choose another name";
            return Err(Refusal::Conflict(format!(
                "another app has the name {:?}: {cure}",
                app.name
            )));
        }
        let record = self.apps.entry(app.public_id.clone());
        let record = record.or_insert_with(|| AppRecord::new(app.clone()));
        record.app = app;
        Ok(record)
    }

    pub(crate) fn add_token(
        &mut self,
        app: &str,
        issued: &IssuedToken,
        location: Option<String>,
        date: u64,
    ) -> Result<(), Refusal> {
        if let Some(id) = location.as_ref().filter(|id| !self.locations.contains_key(*id)) {
            let rule = format_args!("{id:?} is not known: add it first, with 'location add'");
            return Err(Invalid::new("location", rule).into());
        }
        let token_id = issued.token_id.clone();
        let token =
            Token { token_id: token_id.clone(), location, revoked: false, created_at: date };
        let sha256 = TokenHash::of(issued.token.as_bytes());
        self.app_mut(app)?.tokens.insert(token_id, TokenRecord { token, sha256 });
        Ok(())
    }
}

impl AppRecord {
    pub(crate) fn new(app: App) -> Self {
        Self { app, tokens: BTreeMap::new(), bans: BTreeMap::new() }
    }
}
