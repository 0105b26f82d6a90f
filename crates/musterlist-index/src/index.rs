//! The index as its users see it: writes, totals and queries.

use std::num::NonZeroU32;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use musterlist_api::{Query, Row, Summary};

use crate::marks::{Mark, Marks};
use crate::pager::{RowId, Selection};
use crate::partition::{Partition, Report};
use crate::row_store::{RenderedRow, RowStore};
use crate::select::{Executor, sort_key};

/// What the meta columns may take for each row. It is enough for 40 keys whose values all differ.
const LISTED_META_BYTES: usize = 2560;
/// Anyone can add hidden rows to an open app, so they have a small budget of their own.
const HIDDEN_META_BYTES: usize = 512;

/// Which servers a query looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The servers that players see.
    Listed,
    /// The servers that players do not see.
    Hidden,
    /// Both listed and hidden servers.
    All,
    /// The listed servers with at least this many [free seats](Index::set_free_seats).
    Seating(NonZeroU32),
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
///
/// Taking a row out of its columns costs about 10 µs, which is a second for a large fleet. So
/// removing, hiding and showing a row only mark it. Every answer follows the marks at once, and
/// [`compact`](Self::compact) does the rest later.
pub struct Index {
    pub(crate) store: RowStore,
    hidden: Partition,
    listed: Partition,
    marks: Marks,
    counts: Counts,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            store: RowStore::default(),
            hidden: Partition::new(HIDDEN_META_BYTES),
            listed: Partition::new(LISTED_META_BYTES),
            marks: Marks::default(),
            counts: Counts::default(),
        }
    }
}

/// Writes.
impl Index {
    /// An empty index that takes many new servers more quickly, as it sorts them only at the end.
    /// Until [`finish_loading`](Self::finish_loading), it may be given servers and free seats, and
    /// asked for single rows, but nothing else.
    pub fn loading() -> Self {
        let mut index = Self::default();
        index.store.addresses.begin_loading();
        index.listed.begin_loading();
        index.hidden.begin_loading();
        index
    }

    /// Sorts in what has been [loaded](Self::loading), which takes a while for a large fleet.
    pub fn finish_loading(&mut self) {
        self.store.addresses.finish_loading();
        self.listed.finish_loading(&self.store);
        self.hidden.finish_loading(&self.store);
    }

    /// Adds or replaces a server.
    pub fn put(&mut self, row: &Row, listed: bool, updated_at: u64) -> RowId {
        let known = self.store.find(&row.server_id);
        if let Some(row_id) = known {
            // The old values can be taken out only once they are in their columns.
            self.finish_loading();
            self.uncount(row_id);
            self.marks.set(row_id, None);
        }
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

        self.store.write(row_id, old_row.as_ref(), row, updated_at);
        self.count(row_id, listed);
        RowId(row_id)
    }

    /// Notes a heartbeat that changed nothing.
    pub fn touch(&mut self, RowId(row_id): RowId, updated_at: u64) {
        if self.is_listed(row_id).is_some() {
            let old = std::mem::replace(&mut self.store.updated_at[row_id as usize], updated_at);
            let lies_in_listed = self.listed.contains(row_id);
            let partition = if lies_in_listed { &mut self.listed } else { &mut self.hidden };
            partition.touch(row_id, old, updated_at, &self.store);
        }
    }

    /// Shows or hides a server.
    pub fn set_listed(&mut self, RowId(row_id): RowId, listed: bool) {
        if self.is_listed(row_id) == Some(!listed) {
            self.uncount(row_id);
            let is_misplaced = self.listed.contains(row_id) != listed;
            self.marks.set(row_id, is_misplaced.then_some(Mark::Misplaced));
            self.store.note_change(row_id);
            self.count(row_id, listed);
        }
    }

    /// Says how many seats a quick-join may take on a server. Every new row needs this.
    pub fn set_free_seats(&mut self, RowId(row_id): RowId, seats: u32) {
        let old = self.store.free_seats.get(row_id);
        // A query under way has dropped the row if it had too few.
        if seats > old {
            self.store.note_change(row_id);
        }
        self.store.free_seats.set(row_id, seats);
        for partition in [&mut self.listed, &mut self.hidden] {
            if (seats > 0) != (old > 0) && partition.contains(row_id) {
                partition.set_has_seat(row_id, seats > 0, &self.store);
            }
        }
    }

    /// Removes a server. Its row id may be used again once the row has been compacted.
    pub fn remove(&mut self, RowId(row_id): RowId) {
        if self.is_listed(row_id).is_some() {
            self.uncount(row_id);
            self.marks.set(row_id, Some(Mark::Removed));
        }
    }

    /// Removes every server without reading any.
    pub fn clear(&mut self) {
        *self = Self { store: self.store.successor(), ..Self::default() };
    }

    /// Whether some rows are marked. They take memory, and make queries a little slower.
    pub fn needs_compaction(&self) -> bool {
        !self.marks.is_empty()
    }

    /// Frees, or moves to their partition, up to `rows` of the marked rows, the newest first.
    pub fn compact(&mut self, rows: usize) {
        for _ in 0..rows {
            let Some((row_id, mark)) = self.marks.newest() else { return };
            let (row, updated_at) = (self.store.row(row_id), self.updated_at(RowId(row_id)));
            let lies_in_listed = self.listed.contains(row_id);
            if mark == Mark::Misplaced {
                self.put(&row, !lies_in_listed, updated_at);
                continue;
            }
            let partition = if lies_in_listed { &mut self.listed } else { &mut self.hidden };
            partition.change(row_id, Some(Report { row: &row, updated_at }), None, &self.store);
            self.store.release(row_id, &row);
            self.marks.set(row_id, None);
            if self.listed.len() == 0 && self.hidden.len() == 0 {
                // The store never shrinks, so this is how an app without servers frees its memory.
                self.clear();
            }
        }
    }

    fn count(&mut self, row_id: u32, listed: bool) {
        if listed {
            self.counts.listed += 1;
            self.counts.players += u64::from(self.store.players[row_id as usize]);
        } else {
            self.counts.hidden += 1;
        }
    }

    fn uncount(&mut self, row_id: u32) {
        match self.is_listed(row_id) {
            Some(true) => {
                self.counts.listed -= 1;
                self.counts.players -= u64::from(self.store.players[row_id as usize]);
            }
            Some(false) => self.counts.hidden -= 1,
            None => {}
        }
    }
}

/// Look-ups.
impl Index {
    /// The row of the server with this id.
    pub fn row_id(&self, server_id: &str) -> Option<RowId> {
        self.store.find(server_id).filter(|&row_id| !self.marks.is_removed(row_id)).map(RowId)
    }

    /// The id of the server at `row_id`, which must be in use.
    pub fn server_id(&self, row_id: RowId) -> &str {
        self.store.ids.get(row_id.0)
    }

    /// The row at `row_id`, which must be in use, as JSON.
    pub fn json(&self, row_id: RowId) -> &[u8] {
        self.rendered(row_id).json.get().as_bytes()
    }

    /// The row at `row_id`, which must be in use, as JSON and with that JSON's hash.
    #[inline]
    pub fn rendered(&self, row_id: RowId) -> &RenderedRow {
        self.store.rendered(row_id.0)
    }

    /// The row at `row_id`, which must be in use. It is parsed from its JSON.
    pub fn row(&self, row_id: RowId) -> Row {
        self.store.row(row_id.0)
    }

    /// When the server at `row_id`, which must be in use, last reported.
    pub fn updated_at(&self, row_id: RowId) -> u64 {
        self.store.updated_at[row_id.0 as usize]
    }

    /// The rows of all servers, listed or not, whose ids come after `server_id`, in that order.
    pub fn rows_after(&self, server_id: &str) -> impl Iterator<Item = RowId> + use<'_> {
        let rows = self.store.id_order.rows();
        let start = rows.seek(|row_id| self.store.ids.get(row_id) <= server_id);
        rows.starting_at(start).filter(|&row_id| !self.marks.is_removed(row_id)).map(RowId)
    }

    /// The row ids of all servers, listed or not.
    pub fn live_rows(&self) -> FixedBitSet {
        let mut rows = self.listed.members.clone();
        rows.union_with(&self.hidden.members);
        rows.difference_with(self.marks.removed());
        rows
    }

    /// The totals.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The totals of the listed servers, and what their filter menus offer: up to 32 versions, and
    /// as many values of up to 16 meta keys. Nothing over 64 characters is offered, nor, among
    /// more than 8 servers, a key of which no two share a value. The menus come from the columns,
    /// so they follow a marked row only once it has been compacted.
    pub fn summary(&self) -> Summary {
        let Counts { listed: servers, players, .. } = self.counts;
        Summary { servers, players, ..self.listed.facets(&self.store) }
    }

    /// Whether players see a row, or `None` for a row id that is not in use.
    pub(crate) fn is_listed(&self, row_id: u32) -> Option<bool> {
        let lies_in_listed = self.listed.contains(row_id);
        if !lies_in_listed && !self.hidden.contains(row_id) {
            return None;
        }
        match self.marks.get(row_id) {
            None => Some(lies_in_listed),
            Some(Mark::Misplaced) => Some(!lies_in_listed),
            Some(Mark::Removed) => None,
        }
    }
}

/// Queries.
impl Index {
    /// About how long `query` takes on the listed servers, so that a long one can be refused, or run
    /// as a [`SlowQuery`](crate::SlowQuery). Asking takes a few lookups.
    pub fn cost(&self, query: &Query) -> Duration {
        Duration::from_nanos(self.executor(query, true).cost() as u64)
    }

    /// Answers `query`.
    pub fn select(&self, query: &Query, scope: Scope) -> Selection {
        self.page(query, scope, |executor, rows| executor.filter(rows))
    }

    /// The page of `query`, among those rows in `scope` that `filter` leaves in each partition.
    /// There, `None` stands for all of the partition's rows.
    pub(crate) fn page(
        &self,
        query: &Query,
        scope: Scope,
        filter: impl Fn(&Executor<'_>, Option<FixedBitSet>) -> Option<FixedBitSet>,
    ) -> Selection {
        let (offset, limit) = (query.offset as usize, query.limit as usize);
        let page = |listed, rows, offset, limit| {
            let executor = self.executor(query, listed);
            let have_seats = matches!(scope, Scope::Seating(_));
            executor.page(filter(&executor, rows).as_ref(), have_seats, offset, limit)
        };
        match (self.rows_in_scope(false, scope), self.rows_in_scope(true, scope)) {
            (None, None) => Selection { total: 0, row_ids: Vec::new() },
            (None, Some(rows)) => page(true, rows, offset, limit),
            (Some(rows), None) => page(false, rows, offset, limit),
            (Some(hidden), Some(listed)) => {
                // Either partition may hold all of the rows up to the end of the page.
                let hidden = page(false, hidden, 0, offset + limit);
                let listed = page(true, listed, 0, offset + limit);
                let row_ids = merge(&hidden.row_ids, &listed.row_ids, offset, limit, |row_id| {
                    sort_key(query, row_id.0, &self.store)
                });
                Selection { total: hidden.total + listed.total, row_ids }
            }
        }
    }

    /// Which rows of one partition are in `scope`: `None` for none, and `Some(None)` for all.
    pub(crate) fn rows_in_scope(&self, listed: bool, scope: Scope) -> Option<Option<FixedBitSet>> {
        if self.marks.is_empty() && !(listed && matches!(scope, Scope::Seating(_))) {
            return scope.includes(listed).then_some(None);
        }
        let mut rows = self.partition(listed).members.clone();
        rows.grow(self.store.capacity());
        rows.difference_with(self.marks.removed());
        if !scope.includes(listed) {
            rows.intersect_with(self.marks.misplaced());
        } else if !scope.includes(!listed) {
            rows.difference_with(self.marks.misplaced());
        }
        if let Scope::Seating(party) = scope {
            self.store.free_seats.retain_fitting(party.get(), &mut rows);
        }
        (!rows.is_clear()).then_some(Some(rows))
    }

    pub(crate) fn executor<'a>(&'a self, query: &'a Query, listed: bool) -> Executor<'a> {
        Executor { query, partition: self.partition(listed), store: &self.store }
    }

    fn partition(&self, listed: bool) -> &Partition {
        if listed { &self.listed } else { &self.hidden }
    }
}

impl Scope {
    /// Whether this has the servers that are `listed`, or those that are not.
    pub(crate) fn includes(self, listed: bool) -> bool {
        self == Self::All || listed == (self != Self::Hidden)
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
