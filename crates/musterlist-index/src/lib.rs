//! One app's live servers, and exact answers to queries on them. No I/O and no clock.
//!
//! Each heartbeat updates the index in place, so no answer is ever stale.
//!
//! Every server is a row with a small integer for an id. Listed and hidden rows lie in two
//! partitions, each with a column for every field that a query can filter or sort by. A query turns
//! its filters into one bitset of row ids, and then scans a column in order until its page is full.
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
//! assert_eq!(index.server_id(found.row_ids[0]), "203.0.113.9:7777");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod column;
mod meta_columns;
mod names;
mod needle;
mod pager;
mod partition;
mod row_list;
mod row_store;
mod select;
mod texts;

use musterlist_api::{Folded, Query, Row, Summary};

use crate::partition::{Partition, Report};
use crate::row_store::RowStore;
use crate::select::{Executor, sort_key};

/// A query that is expected to take more nanoseconds than this is expensive.
const EXPENSIVE_NANOS: usize = 250_000;

/// The number of a server's row, which is stable until the server is removed. Row ids are small
/// and are reused, so they can index a `Vec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(pub u32);

/// Which servers a query looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The servers that players see.
    Listed,
    /// The servers that players do not see.
    Hidden,
    /// Both listed and hidden servers.
    All,
}

/// A query's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The matches before paging.
    pub total: u32,
    /// The page, in order.
    pub row_ids: Vec<RowId>,
}

/// An index's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Servers that players see.
    pub listed: u32,
    /// Servers that players do not see.
    pub hidden: u32,
    /// Players on the listed ones.
    pub players: u64,
}

/// One app's live servers. Times are in any unit that stays below 2⁵³.
#[derive(Default)]
pub struct Index {
    store: RowStore,
    hidden: Partition,
    listed: Partition,
}

impl Index {
    /// The row of the server with this id.
    pub fn row_id(&self, server_id: &str) -> Option<RowId> {
        self.store.find(server_id).map(RowId)
    }

    /// Adds or replaces a server.
    pub fn put(&mut self, row: &Row, listed: bool, updated_at: u64) -> RowId {
        let known = self.store.find(&row.server_id);
        let row_id = known.unwrap_or_else(|| self.store.allocate(&row.server_id));
        let old_row = known.map(|row_id| self.store.row(row_id));
        let old_time = self.updated_at(RowId(row_id));
        let mut old = old_row.as_ref().map(|row| Report { row, updated_at: old_time });

        let (target, other) = if listed {
            (&mut self.listed, &mut self.hidden)
        } else {
            (&mut self.hidden, &mut self.listed)
        };
        if other.contains(row_id) {
            // The server changes partitions, so it is new to the one that it enters.
            other.change(row_id, old, None, &self.store);
            old = None;
        }
        target.change(row_id, old, Some(Report { row, updated_at }), &self.store);

        if old_row.is_none_or(|old| old.name != row.name) {
            if known.is_some() {
                self.store.names.remove(row_id);
            }
            self.store.names.insert(row_id, &Folded::new(&row.name));
        }
        self.store.write(row_id, row, updated_at);
        RowId(row_id)
    }

    /// Notes a heartbeat that changed nothing.
    pub fn touch(&mut self, row_id: RowId, updated_at: u64) {
        if let Some(listed) = self.is_listed(row_id) {
            let old = std::mem::replace(&mut self.store.updated_at[row_id.0 as usize], updated_at);
            let partition = if listed { &mut self.listed } else { &mut self.hidden };
            partition.touch(row_id.0, old, updated_at, &self.store);
        }
    }

    /// Shows or hides a server.
    pub fn set_listed(&mut self, row_id: RowId, listed: bool) {
        if self.is_listed(row_id) == Some(!listed) {
            self.put(&self.store.row(row_id.0), listed, self.updated_at(row_id));
        }
    }

    /// Removes a server.
    pub fn remove(&mut self, row_id: RowId) {
        if let Some(listed) = self.is_listed(row_id) {
            let old =
                Report { row: &self.store.row(row_id.0), updated_at: self.updated_at(row_id) };
            let partition = if listed { &mut self.listed } else { &mut self.hidden };
            partition.change(row_id.0, Some(old), None, &self.store);
            self.store.release(row_id.0);
            if self.listed.len() == 0 && self.hidden.len() == 0 {
                // The store never shrinks, so this is how an app without servers frees its memory.
                *self = Self::default();
            }
        }
    }

    /// The id of the server at `row_id`, which must be in use.
    pub fn server_id(&self, row_id: RowId) -> &str {
        self.store.ids.get(row_id.0)
    }

    /// The row at `row_id`, which must be in use, as JSON.
    #[inline]
    pub fn json(&self, row_id: RowId) -> &[u8] {
        &self.store.json[row_id.0 as usize]
    }

    /// When the server at `row_id`, which must be in use, last reported.
    pub fn updated_at(&self, row_id: RowId) -> u64 {
        self.store.updated_at[row_id.0 as usize]
    }

    /// The totals.
    pub fn counts(&self) -> Counts {
        Counts {
            listed: self.listed.len() as u32,
            hidden: self.hidden.len() as u32,
            players: self.listed.total_players,
        }
    }

    /// The totals of the listed servers, and what their filter menus offer: up to 32 versions, and
    /// as many values of up to 16 meta keys. Nothing over 64 characters is offered, nor, among
    /// more than 8 servers, a key of which no two share a value.
    pub fn summary(&self) -> Summary {
        self.listed.summary(&self.store)
    }

    /// Whether `query` is likely to take over a quarter of a millisecond on the listed servers.
    /// Asking takes a few lookups.
    pub fn is_expensive(&self, query: &Query) -> bool {
        self.executor(query, &self.listed).cost() > EXPENSIVE_NANOS
    }

    /// Answers `query`.
    pub fn select(&self, query: &Query, scope: Scope) -> Selection {
        let offset = query.offset as usize;
        let limit = query.limit as usize;
        match scope {
            Scope::Listed => self.executor(query, &self.listed).page(offset, limit),
            Scope::Hidden => self.executor(query, &self.hidden).page(offset, limit),
            Scope::All => self.select_from_both(query, offset, limit),
        }
    }

    fn select_from_both(&self, query: &Query, offset: usize, limit: usize) -> Selection {
        // Either partition may hold all of the rows up to the end of the page.
        let hidden = self.executor(query, &self.hidden).page(0, offset + limit);
        let listed = self.executor(query, &self.listed).page(0, offset + limit);
        let total = hidden.total + listed.total;
        let row_ids = merge(&hidden.row_ids, &listed.row_ids, offset, limit, |row_id| {
            sort_key(query, row_id.0, &self.store)
        });
        Selection { total, row_ids }
    }

    fn executor<'a>(&'a self, query: &'a Query, partition: &'a Partition) -> Executor<'a> {
        Executor { query, partition, store: &self.store }
    }

    /// Whether a row is listed, or `None` for a row id that is not in use.
    fn is_listed(&self, row_id: RowId) -> Option<bool> {
        if self.hidden.contains(row_id.0) {
            Some(false)
        } else if self.listed.contains(row_id.0) {
            Some(true)
        } else {
            None
        }
    }
}

/// A page of two sorted lists together. Keys are slow to make, so the offset is found by halving.
fn merge<'a, K: Ord>(
    mut left: &'a [RowId],
    mut right: &'a [RowId],
    mut offset: usize,
    limit: usize,
    key: impl Fn(&RowId) -> K,
) -> Vec<RowId> {
    while offset > 0 && left.len() + right.len() > 0 {
        // Of the two prefixes of half the offset, the one that ends lower lies wholly before the
        // page, so it can be dropped after a single comparison.
        let step = offset.div_ceil(2);
        let prefix_end = |list: &[RowId]| list[..step.min(list.len())].last().map(&key);
        let left_is_lower =
            prefix_end(left).is_some_and(|a| prefix_end(right).is_none_or(|b| a < b));
        let lower = if left_is_lower { &mut left } else { &mut right };
        let step = step.min(lower.len());
        *lower = &lower[step..];
        offset -= step;
    }
    let mut page: Vec<RowId> =
        left.iter().take(limit).chain(right.iter().take(limit)).copied().collect();
    page.sort_by_cached_key(key);
    page.truncate(limit);
    page
}
