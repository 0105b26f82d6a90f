//! One app's live servers, and answers to queries on them. No I/O and no clock.

use std::collections::HashMap;

use musterlist_api::{Query, Row, Summary};

/// A server's place, which is stable while it lives. Slots are small numbers and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

/// Which servers a query looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that players see.
    Listed,
    /// Those that they do not.
    Hidden,
    /// Both.
    All,
}

/// A query's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The matches before paging.
    pub total: u32,
    /// The page, in order.
    pub slots: Vec<Slot>,
}

/// An index's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Servers that players see.
    pub listed: u32,
    /// Servers that they do not.
    pub hidden: u32,
    /// Players on the listed ones.
    pub players: u64,
}

struct Server {
    row: Row,
    json: Vec<u8>,
    listed: bool,
    updated_at: u64,
}

/// One app's live servers.
#[derive(Default)]
pub struct Index {
    servers: HashMap<Slot, Server>,
    slots: HashMap<String, Slot>,
    free: Vec<Slot>,
}

impl Index {
    /// The slot of the server with this id.
    pub fn slot(&self, id: &str) -> Option<Slot> {
        self.slots.get(id).copied()
    }

    /// Adds or replaces a server.
    pub fn put(&mut self, row: &Row, listed: bool, updated_at: u64) -> Slot {
        let fresh = Slot(self.servers.len() as u32);
        let slot = self.slot(&row.server_id).or_else(|| self.free.pop()).unwrap_or(fresh);
        let json = serde_json::to_vec(row).expect("a row has only string keys");
        self.slots.insert(row.server_id.clone(), slot);
        self.servers.insert(slot, Server { row: row.clone(), json, listed, updated_at });
        slot
    }

    /// Notes a heartbeat that changed nothing.
    pub fn touch(&mut self, slot: Slot, updated_at: u64) {
        self.servers.entry(slot).and_modify(|server| server.updated_at = updated_at);
    }

    /// Shows or hides a server.
    pub fn set_listed(&mut self, slot: Slot, listed: bool) {
        self.servers.entry(slot).and_modify(|server| server.listed = listed);
    }

    /// Removes a server.
    pub fn remove(&mut self, slot: Slot) {
        if let Some(server) = self.servers.remove(&slot) {
            self.slots.remove(&server.row.server_id);
            self.free.push(slot);
        }
    }

    /// The id of the server in `slot`, which must be in use.
    pub fn id(&self, slot: Slot) -> &str {
        &self.servers[&slot].row.server_id
    }

    /// The row in `slot`, which must be in use, as JSON.
    pub fn json(&self, slot: Slot) -> &[u8] {
        &self.servers[&slot].json
    }

    /// When the server in `slot`, which must be in use, last reported.
    pub fn updated_at(&self, slot: Slot) -> u64 {
        self.servers[&slot].updated_at
    }

    /// The totals.
    pub fn counts(&self) -> Counts {
        let listed = || self.servers.values().filter(|server| server.listed);
        Counts {
            listed: listed().count() as u32,
            hidden: (self.servers.len() - listed().count()) as u32,
            players: listed().map(|server| u64::from(server.row.players)).sum(),
        }
    }

    /// The totals of the listed servers.
    pub fn summary(&self) -> Summary {
        let counts = self.counts();
        Summary { servers: counts.listed, players: counts.players, ..Summary::default() }
    }

    /// Answers `query`.
    pub fn select(&self, query: &Query, scope: Scope) -> Selection {
        let mut found: Vec<_> = self
            .servers
            .iter()
            .filter(|(_, server)| scope == Scope::All || server.listed == (scope == Scope::Listed))
            .filter(|(_, server)| query.matches(&server.row))
            .collect();
        found.sort_by_cached_key(|(_, server)| {
            query.sort_key(&server.row, query.latency_of(&server.row), server.updated_at)
        });
        let page = found.iter().skip(query.offset as usize).take(query.limit as usize);
        Selection { total: found.len() as u32, slots: page.map(|(slot, _)| **slot).collect() }
    }
}
