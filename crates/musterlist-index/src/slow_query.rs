//! Answers an expensive query in short steps, between which the index may change.

use std::time::Duration;

use fixedbitset::FixedBitSet;
use musterlist_api::{Operator, Query};

use crate::column::ContainsSearch;
use crate::index::{Index, Scope};
use crate::pager::Selection;
use crate::select::Executor;

const STEP_NANOS: usize = 250_000;
/// The names of this many blocks of a bitset are searched in one step, if there is one needle.
const NAME_BLOCKS_A_STEP: usize = 256;
/// Changed rows that one step checks, beside two for each that has changed since the step before.
const ROWS_A_STEP: usize = 32;

/// A query under way. Its answer is exactly what [`Index::select`] would give at its last step.
///
/// It filters by the columns a little at a time, which is right for every row that does not change
/// meanwhile. Then it checks each row that did change, or that the columns lack, by the query's own rules.
pub struct SlowQuery<'a> {
    query: &'a Query,
    scope: Scope,
    /// The partitions that have yet to be filtered.
    partitions: Vec<Filtering>,
    /// The rows that pass, but for those that have changed after `checked_to` or are `unchecked`.
    matches: FixedBitSet,
    /// The count of the index's changes up to which `matches` and `unchecked` cover them.
    checked_to: u32,
    unchecked: Vec<u32>,
    /// That count at the last step.
    last_seen: u32,
}

/// How far the filtering of one partition has come.
struct Filtering {
    listed: bool,
    /// The rows that have passed so far.
    rows: FixedBitSet,
    next_condition: usize,
    /// The next condition's progress, if it is a `contains`.
    search: ContainsSearch,
    next_name_block: usize,
}

impl<'a> SlowQuery<'a> {
    /// About how long a step takes. A query that costs no more is better answered at once.
    pub const STEP: Duration = Duration::from_nanos(STEP_NANOS as u64);

    /// The most that a query under way holds: four sets of rows, and a short list of them.
    pub fn most_bytes(index: &Index) -> usize {
        64 * 1024 + index.store.capacity() / 2
    }

    /// Starts `query` on `index`, which every step must be given again.
    pub fn new(index: &Index, query: &'a Query, scope: Scope) -> Self {
        let start = |listed| {
            let executor = index.executor(query, listed);
            let rows = executor.filter_by_fields(index.rows_in_scope(listed, scope)?);
            let rows = executor.filter_by_ceiling(rows);
            Some(Filtering {
                listed,
                rows: rows.unwrap_or_else(|| executor.all_rows()),
                next_condition: 0,
                search: ContainsSearch::default(),
                next_name_block: 0,
            })
        };
        // The columns know nothing of some values, so their rows are checked as changed ones are.
        let mut unindexed = FixedBitSet::with_capacity(index.store.capacity());
        for listed in [false, true] {
            let meta = &index.executor(query, listed).partition.meta;
            let rows = query.meta.iter().flat_map(|condition| meta.unindexed_rows(condition.key()));
            if scope.includes(listed) || index.needs_compaction() {
                unindexed.extend(rows.map(|row_id| row_id as usize));
            }
        }
        Self {
            query,
            scope,
            partitions: [false, true].into_iter().filter_map(start).collect(),
            matches: FixedBitSet::new(),
            checked_to: index.store.change_count(),
            unchecked: unindexed.ones().map(|row_id| row_id as u32).collect(),
            last_seen: index.store.change_count(),
        }
    }

    /// Works for about a quarter of a millisecond, and gives the answer once there is one.
    pub fn step(&mut self, index: &Index) -> Option<Selection> {
        let change_count = index.store.change_count();
        let new_changes = change_count.wrapping_sub(self.last_seen) as usize;
        self.last_seen = change_count;
        if let Some(filtering) = self.partitions.last_mut() {
            if filtering.step(&index.executor(self.query, filtering.listed)) {
                self.matches.union_with(&filtering.rows);
                self.partitions.pop();
            }
            return None;
        }

        // Checking faster than rows change makes this end, however busy the writers are.
        self.matches.grow(index.store.capacity());
        for _ in 0..ROWS_A_STEP + 2 * new_changes {
            if self.unchecked.is_empty() && self.checked_to != change_count {
                self.unchecked = index.store.changed_since(self.checked_to);
                self.checked_to = change_count;
            }
            let Some(row_id) = self.unchecked.pop() else { return Some(self.page(index)) };
            let passes = index.is_listed(row_id).is_some_and(|listed| self.scope.includes(listed))
                && self.query.matches(&index.store.row(row_id));
            self.matches.set(row_id as usize, passes);
        }
        None
    }

    fn page(&self, index: &Index) -> Selection {
        index.page(self.query, self.scope, |executor, rows| {
            let mut rows = rows.unwrap_or_else(|| executor.all_rows());
            rows.intersect_with(&self.matches);
            Some(rows)
        })
    }
}

impl Filtering {
    /// Says whether the partition is done.
    fn step(&mut self, executor: &Executor<'_>) -> bool {
        let Executor { query, partition, store } = executor;
        self.rows.grow(store.capacity());
        let mut spent = 0;
        while let Some(condition) = query.meta.get(self.next_condition) {
            if spent >= STEP_NANOS || self.rows.is_clear() {
                return self.rows.is_clear();
            }
            let column = partition.meta.column(condition.key(), store);
            if condition.operator() == Operator::Contains {
                let budget = STEP_NANOS - spent;
                if !column.search(condition, &mut self.search, store.capacity(), budget) {
                    return false;
                }
                self.rows.intersect_with(&std::mem::take(&mut self.search).found);
            } else {
                column.retain_matching(condition, &mut self.rows);
            }
            spent += column.cost(condition) + partition.len() / 256;
            self.next_condition += 1;
        }
        let Some(count) = NAME_BLOCKS_A_STEP.checked_div(executor.sought().len()) else {
            return true;
        };
        let blocks = self.next_name_block..self.next_name_block + count.max(1);
        self.next_name_block = blocks.end;
        executor.filter_by_name(&mut self.rows, blocks);
        self.next_name_block >= self.rows.as_slice().len()
    }
}
