//! Loading all that Valkey has, and first giving back whatever it has lost.

use std::sync::atomic::Ordering;

use tokio::time::Instant;

use super::fault::{Cause, Fault};
use super::link::{BATCH, Link};
use super::mirror::parse;
use super::valkey::{Connection, Standing, micros};
use super::write::Write;
use crate::catalog::Catalog;
use crate::store::TOO_OLD;
use crate::store::records::{Changes, json};

/// Raise it with every change to what is stored that an older node could not follow.
const FORMAT: u32 = 1;

/// The era, whether our edition is known, the last admin token's hash, and the catalog's records.
type Beginning = (String, bool, String, Vec<(String, String)>);

impl Link<'_> {
    /// The stream is followed between pages, so a long load does not fall off its end.
    pub(super) async fn load(&mut self, connection: &mut Connection) -> Result<(), Fault> {
        let (mut standing, mut era, mut catalog) = self.begin(connection).await?;
        if self.era.as_ref().is_some_and(|ours| *ours != era) {
            self.mirror.adopt(catalog, standing.edition, standing.now);
            self.give_back_servers(connection).await?;
            (standing, era, catalog) = self.begin(connection).await?;
        }
        self.era = Some(era);
        let apps: Vec<String> = catalog.apps.keys().cloned().collect();
        self.mirror.adopt(catalog, standing.edition, standing.now);
        self.mirror.begin_load(standing.head);
        for app in apps {
            let mut cursor = "0".to_owned();
            loop {
                let mut call = self.cluster.valkey.call("page");
                call.arg(&app).arg(&cursor);
                let page = self.call(connection, call, |mirror, (_, lines): &(String, String)| {
                    mirror.apply(lines)
                });
                (cursor, _) = page.await?;
                if cursor == "0" {
                    break;
                }
            }
        }
        self.mirror.finish_load().await;
        Ok(())
    }

    /// Where the stream stands, the era, and a catalog that lacks nothing which this node holds.
    async fn begin(
        &mut self,
        connection: &mut Connection,
    ) -> Result<(Standing, String, Catalog), Fault> {
        let (edition, is_starting) =
            (self.cluster.edition.load(Ordering::Acquire), self.era.is_none());
        let admin = json(&self.service.admin_token);
        loop {
            let mut call = self.cluster.valkey.call("begin");
            call.arg(edition).arg(if is_starting { micros(TOO_OLD) } else { 0 });
            call.arg(FORMAT).arg(&admin);
            let (standing, (era, is_known, last_admin, records)) =
                connection.ask::<Beginning>(&call).await?;
            self.note_date(&standing);
            if is_starting && last_admin != admin {
                tracing::warn!(
                    "this node's MUSTERLIST_ADMIN_TOKEN is not that of the node before it: give \
                     every node the same one"
                );
            }
            let records = records.into_iter().map(|(key, json)| Ok((parse(&key)?, Some(json))));
            let mut stored = Catalog::default();
            let records = Changes(records.collect::<Result<_, Fault>>()?);
            records.apply_to(&mut stored).map_err(Fault::unreadable)?;
            if is_known {
                if self.era.as_ref().is_some_and(|ours| *ours != era) {
                    self.raise_alarm("the live list");
                }
                return Ok((standing, era, stored));
            }
            let whole = self.with_our_catalog(&stored, standing.edition)?;
            self.raise_alarm("apps, tokens, bans or locations");
            let call = self.cluster.edit_call(standing.edition, edition, &stored, &whole);
            connection.ask::<bool>(&call).await?;
        }
    }

    /// Ours, if `stored` is only an earlier state of it. Otherwise both, so that nothing is lost.
    fn with_our_catalog(&self, stored: &Catalog, edition: u64) -> Result<Catalog, Fault> {
        let ours = &self.service.directory.load().catalog;
        if self.mirror.editions.contains(&edition) {
            return Ok(ours.clone());
        }
        let mut both = stored.clone();
        both.import(ours.export()).map(|()| both).map_err(|clash| {
            let detail = format_args!(
                "it has lost this node's apps and holds others that clash with them ({clash}): \
                 rename or delete those through another node, or export from this one"
            );
            Fault::new(Cause::Conflict, detail)
        })
    }

    fn raise_alarm(&self, lost: &str) {
        *self.cluster.lost_data_at.lock() = Some(Instant::now());
        tracing::error!(
            lost,
            "VALKEY HAS LOST DATA: it came back empty or out of date. This node keeps what it \
             holds and writes it back. Save a copy with 'musterlist export', and check Valkey's \
             persistence"
        );
    }

    /// Without this, the browser would be empty until every host had reported again.
    async fn give_back_servers(&mut self, connection: &mut Connection) -> Result<(), Fault> {
        for app in self.service.directory.load_full().apps.values() {
            let slots: Vec<_> = app.state.fleet.read().slots().collect();
            for slots in slots.chunks(BATCH) {
                let writes: Vec<Write> = {
                    let fleet = app.state.fleet.read();
                    let held = slots.iter().filter_map(|&slot| fleet.listing(slot));
                    held.map(|(listing, check)| Write::restore(&app.rules, &listing, check))
                        .collect()
                };
                let call = self.batch(writes.iter(), None);
                let (standing, (_, outcomes)) = connection.ask::<(bool, Vec<i64>)>(&call).await?;
                self.note_date(&standing);
                if outcomes.is_empty() && !writes.is_empty() {
                    return Err(Fault::new(Cause::Behind, "giving back the list was interrupted"));
                }
            }
        }
        Ok(())
    }
}
