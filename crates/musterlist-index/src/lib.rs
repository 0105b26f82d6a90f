//! One app's live servers, and exact answers to queries on them. No I/O and no clock.
//!
//! Each heartbeat updates the index in place, so no answer is ever stale.
//!
//! ```
//! use musterlist_api::{Heartbeat, Query};
//! use musterlist_index::{Index, Scope};
//!
//! let body = br#"{"name":"Attic","port":7777,"players":3,"maxPlayers":8}"#;
//! let mut index = Index::default();
//! index.put(&Heartbeat::parse(body)?.into_row("203.0.113.9".parse()?), true, 0);
//!
//! let found = index.select(&Query::new().search("ATT").has_slots(true), Scope::Listed);
//! assert_eq!(found.total, 1);
//! assert_eq!(index.id(found.slots[0]), "203.0.113.9:7777");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod column;
mod keys;
mod list;
mod names;
mod needle;
mod pager;
mod select;
mod servers;
mod shelf;
mod texts;

use musterlist_api::{Folded, Query, Row, Summary};

use crate::select::{Search, sort_key};
use crate::servers::Servers;
use crate::shelf::Shelf;

/// A query that is expected to take more nanoseconds than this is expensive.
const EXPENSIVE: usize = 250_000;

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

/// One app's live servers. Times are in any unit that stays below 2⁵³.
#[derive(Default)]
pub struct Index {
    servers: Servers,
    /// The hidden servers, then the listed ones.
    shelves: [Shelf; 2],
}

impl Index {
    /// The slot of the server with this id.
    pub fn slot(&self, id: &str) -> Option<Slot> {
        self.servers.find(id).map(Slot)
    }

    /// Adds or replaces a server.
    pub fn put(&mut self, row: &Row, listed: bool, updated_at: u64) -> Slot {
        let known = self.servers.find(&row.server_id);
        let slot = known.unwrap_or_else(|| self.servers.admit(&row.server_id));
        let old_row = known.map(|slot| self.servers.row(slot));
        let mut old = old_row.as_ref().map(|row| (row, self.updated_at(Slot(slot))));
        if self.is_listed(Slot(slot)) == Some(!listed) {
            self.shelves[usize::from(!listed)].change(slot, old.take(), None, &self.servers);
        }
        self.shelves[usize::from(listed)].change(slot, old, Some((row, updated_at)), &self.servers);
        if old_row.is_none_or(|old| old.name != row.name) {
            known.into_iter().for_each(|slot| self.servers.names.remove(slot));
            self.servers.names.insert(slot, &Folded::new(&row.name));
        }
        self.servers.store(slot, row, updated_at);
        Slot(slot)
    }

    /// Notes a heartbeat that changed nothing.
    pub fn touch(&mut self, slot: Slot, updated_at: u64) {
        if let Some(listed) = self.is_listed(slot) {
            let old = std::mem::replace(&mut self.servers.updated_at[slot.0 as usize], updated_at);
            self.shelves[usize::from(listed)].touch(slot.0, old, updated_at, &self.servers);
        }
    }

    /// Shows or hides a server.
    pub fn set_listed(&mut self, slot: Slot, listed: bool) {
        if self.is_listed(slot) == Some(!listed) {
            self.put(&self.servers.row(slot.0), listed, self.updated_at(slot));
        }
    }

    /// Removes a server.
    pub fn remove(&mut self, slot: Slot) {
        if let Some(listed) = self.is_listed(slot) {
            let old = Some((&self.servers.row(slot.0), self.updated_at(slot)));
            self.shelves[usize::from(listed)].change(slot.0, old, None, &self.servers);
            self.servers.release(slot.0);
            if self.shelves.iter().all(|shelf| shelf.len() == 0) {
                *self = Self::default();
            }
        }
    }

    /// The id of the server in `slot`, which must be in use.
    pub fn id(&self, slot: Slot) -> &str {
        self.servers.ids.get(slot.0)
    }

    /// The row in `slot`, which must be in use, as JSON.
    #[inline]
    pub fn json(&self, slot: Slot) -> &[u8] {
        &self.servers.json[slot.0 as usize]
    }

    /// When the server in `slot`, which must be in use, last reported.
    pub fn updated_at(&self, slot: Slot) -> u64 {
        self.servers.updated_at[slot.0 as usize]
    }

    /// The totals.
    pub fn counts(&self) -> Counts {
        let [hidden, listed] = &self.shelves;
        let players = listed.total_players;
        Counts { listed: listed.len() as u32, hidden: hidden.len() as u32, players }
    }

    /// The totals of the listed servers, and what their filter menus offer: up to 32 versions, and
    /// as many values of up to 16 meta keys. Nothing over 64 characters is offered, nor, among
    /// more than 8 servers, a key of which no two share a value.
    pub fn summary(&self) -> Summary {
        self.shelves[1].summary(&self.servers)
    }

    /// Whether `query` is likely to take over a quarter of a millisecond on the listed servers.
    /// Asking takes a few lookups.
    pub fn is_expensive(&self, query: &Query) -> bool {
        self.search(query, true).cost() > EXPENSIVE
    }

    /// Answers `query`.
    pub fn select(&self, query: &Query, scope: Scope) -> Selection {
        let (offset, limit) = (query.offset as usize, query.limit as usize);
        if scope != Scope::All {
            return self.search(query, scope == Scope::Listed).page(offset, limit);
        }
        let [hidden, listed] =
            [false, true].map(|listed| self.search(query, listed).page(0, offset + limit));
        let total = hidden.total + listed.total;
        let slots = merge(&hidden.slots, &listed.slots, offset, limit, |slot| {
            sort_key(query, slot.0, &self.servers)
        });
        Selection { total, slots }
    }

    fn search<'a>(&'a self, query: &'a Query, listed: bool) -> Search<'a> {
        Search { query, shelf: &self.shelves[usize::from(listed)], servers: &self.servers }
    }

    /// `None` for a slot that is not in use.
    fn is_listed(&self, slot: Slot) -> Option<bool> {
        let has = |shelf: &Shelf| shelf.members.contains(slot.0 as usize);
        self.shelves.iter().position(has).map(|shelf| shelf == 1)
    }
}

/// A page of two sorted lists together. Keys are slow to make, so the offset is found by halving.
fn merge<'a, K: Ord>(
    mut ours: &'a [Slot],
    mut theirs: &'a [Slot],
    mut offset: usize,
    limit: usize,
    key: impl Fn(&Slot) -> K,
) -> Vec<Slot> {
    while offset > 0 && ours.len() + theirs.len() > 0 {
        let step = offset.div_ceil(2);
        let last = |list: &[Slot]| list[..step.min(list.len())].last().map(&key);
        let ours_is_lower = last(ours).is_some_and(|a| last(theirs).is_none_or(|b| a < b));
        let lower = if ours_is_lower { &mut ours } else { &mut theirs };
        let step = step.min(lower.len());
        *lower = &lower[step..];
        offset -= step;
    }
    let mut page: Vec<Slot> =
        ours.iter().take(limit).chain(theirs.iter().take(limit)).copied().collect();
    page.sort_by_cached_key(key);
    page.truncate(limit);
    page
}
