//! Changing the catalog that the nodes share.

use std::sync::atomic::Ordering;

use redis::Cmd;

use super::Cluster;
use super::fault::Fault;
use crate::catalog::Catalog;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::store::records::{Changes, json};

impl Cluster {
    /// Runs `change` again whenever another node's edit came first.
    pub(in crate::store) async fn edit<T>(
        &self,
        service: &Service,
        change: impl Fn(&mut Catalog) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let unconfirmed = |fault: Fault| {
            tracing::error!(cause = fault.to_string(), "an admin change was not confirmed");
            Refusal::Unavailable(format!(
                "Valkey did not confirm the change, which may have been made even so: {fault}"
            ))
        };
        self.catch_up().await?;
        // A connection of its own, since waiting for the disk would hold up heartbeats.
        let mut connection = self.valkey.connect().await.map_err(|fault| fault.cause.refusal())?;
        loop {
            let edition = self.edition.load(Ordering::Acquire);
            let before = service.directory.load_full();
            let mut catalog = before.catalog.clone();
            let result = change(&mut catalog)?;
            let call = self.edit_call(edition, edition, &before.catalog, &catalog);
            let (_, is_made) = connection.ask(&call).await.map_err(unconfirmed)?;
            if is_made {
                connection.make_durable().await.map_err(unconfirmed)?;
            }
            self.catch_up().await?;
            if is_made {
                return Ok(result);
            }
        }
    }

    /// The call that turns `before`, if its `edition` is still the last, into `after`, which has
    /// all that the edition `including` had.
    pub(super) fn edit_call(
        &self,
        edition: u64,
        including: u64,
        before: &Catalog,
        after: &Catalog,
    ) -> Cmd {
        let changes = Changes::between(before, after);
        let mut call = self.valkey.call("edit");
        call.arg(edition).arg(including).arg(json(&changes));
        for (key, record) in &changes.0 {
            let step = if record.is_some() { "set" } else { "delete" };
            call.arg(step).arg(json(key)).arg(record.as_deref().unwrap_or_default());
        }
        for id in before.apps.keys().filter(|id| !after.apps.contains_key(*id)) {
            call.arg("deleted").arg(id).arg(false);
        }
        for (id, record) in &after.apps {
            let (old, new) = (before.apps.get(id).map(|record| &record.app), &record.app);
            let checks_afresh = old.is_none_or(|old| old.verification != new.verification);
            if checks_afresh || old.is_some_and(|old| old.open != new.open) {
                call.arg(if new.open { "open" } else { "closed" }).arg(id).arg(checks_afresh);
            }
        }
        call
    }
}
