//! The catalog as requests see it: apps by id and by token, each with its live servers.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::catalog::{Catalog, Rules};
use crate::clock::Moment;
use crate::fleet::Fleet;
use crate::history::History;
use crate::limiter::Limiter;
use crate::secret::TokenHash;

/// Never changed, only replaced, so a request reads it without a lock.
#[derive(Default)]
pub(crate) struct Directory {
    pub(crate) catalog: Catalog,
    /// By public id.
    pub(crate) apps: HashMap<String, LiveApp>,
    pub(crate) grants: HashMap<TokenHash, Arc<Grant>>,
}

#[derive(Clone)]
pub(crate) struct LiveApp {
    pub(crate) rules: Arc<Rules>,
    pub(crate) state: Arc<AppState>,
}

/// What an app keeps when its settings change.
pub(crate) struct AppState {
    pub(crate) fleet: RwLock<Fleet>,
    pub(crate) writes: Limiter,
    pub(crate) history: Mutex<History>,
}

/// What a token allows.
pub(crate) struct Grant {
    pub(crate) app: LiveApp,
    pub(crate) location: Option<String>,
    pub(crate) revoked: bool,
}

impl Directory {
    /// The directory of `catalog`. Live servers carry over, but for those that it forbids.
    pub(crate) fn succeed(&self, catalog: Catalog, now: Moment) -> Self {
        let (mut apps, mut grants) = (HashMap::new(), HashMap::new());
        for (id, record) in &catalog.apps {
            let rules = Arc::new(Rules::new(record));
            let app = match self.apps.get(id) {
                Some(app) if app.rules == rules => app.clone(),
                Some(app) => {
                    app.state.fleet.write().set_rules(rules.clone(), now);
                    LiveApp { rules, state: app.state.clone() }
                }
                None => {
                    let fleet = RwLock::new(Fleet::new(rules.clone()));
                    let state =
                        AppState { fleet, writes: Limiter::default(), history: Mutex::default() };
                    LiveApp { rules, state: Arc::new(state) }
                }
            };
            for stored in record.tokens.values() {
                let (location, revoked) = (stored.token.location.clone(), stored.token.revoked);
                let grant = Grant { app: app.clone(), location, revoked };
                grants.insert(stored.sha256, Arc::new(grant));
            }
            apps.insert(id.clone(), app);
        }
        Self { catalog, apps, grants }
    }
}
