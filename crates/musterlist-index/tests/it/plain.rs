//! The reference: every answer is worked out from the rows alone.

use std::collections::BTreeMap;

use musterlist_api::{Query, Row};
use musterlist_index::{Counts, Scope};

pub(crate) struct Server {
    pub(crate) row: Row,
    pub(crate) listed: bool,
    pub(crate) updated_at: u64,
}

#[derive(Default)]
pub(crate) struct Plain(pub(crate) BTreeMap<String, Server>);

impl Plain {
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Row> {
        self.0.values().filter(|server| server.listed).map(|server| &server.row)
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts {
            listed: self.listed().count() as u32,
            hidden: (self.0.len() - self.listed().count()) as u32,
            players: self.listed().map(|row| u64::from(row.players)).sum(),
        }
    }

    /// Every match, in order.
    pub(crate) fn select(&self, query: &Query, scope: Scope) -> Vec<&Row> {
        let mut found: Vec<_> = self
            .0
            .values()
            .filter(|server| scope == Scope::All || server.listed == (scope == Scope::Listed))
            .filter(|server| query.matches(&server.row))
            .collect();
        found.sort_by_cached_key(|server| {
            query.sort_key(&server.row, query.latency_of(&server.row), server.updated_at)
        });
        found.into_iter().map(|server| &server.row).collect()
    }
}
