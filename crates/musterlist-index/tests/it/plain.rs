//! The reference: every answer is worked out from the rows alone.

use std::collections::BTreeMap;

use musterlist_api::{Query, Row};
use musterlist_index::{Counts, Scope};

pub(crate) struct Server {
    pub(crate) row: Row,
    pub(crate) listed: bool,
    pub(crate) updated_at: u64,
    pub(crate) free_seats: u32,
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
            .filter(|server| match scope {
                Scope::All => true,
                Scope::Listed => server.listed,
                Scope::Hidden => !server.listed,
                Scope::Seating(party) => server.listed && server.free_seats >= party.get(),
            })
            .filter(|server| query.matches(&server.row))
            .collect();
        found.sort_by_cached_key(|server| {
            query.sort_key(&server.row, query.latency_of(&server.row), server.updated_at)
        });
        found.into_iter().map(|server| &server.row).collect()
    }
}
