//! Answers a query from one partition: filters become one bitset, whose count is the total, and a
//! column is scanned in order until the page is full.

use std::cmp::Reverse;
use std::iter::once;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use musterlist_api::{Query, SortField, SortKey, name_order};

use crate::bitset::{count_ones, intersect, ones};
use crate::column::Column;
use crate::names::Sought;
use crate::pager::{Filter, Pager, Selection, count_passing};
use crate::partition::Partition;
use crate::row_store::RowStore;

// What it costs to sort one match, in steps of a scan, by where its sort key comes from. A meta
// value is by far the dearest, because it is parsed out of the row's JSON.
const SORT_COST_FIELD: u64 = 10;
const SORT_COST_ID: u64 = 16;
const SORT_COST_NAME: u64 = 100;
const SORT_COST_META: u64 = 2000;
/// The nanoseconds that searching one name takes.
const NAME_COST: usize = 8;
/// The nanoseconds that reading one unindexed value takes, if its row has as many keys as can be.
const UNINDEXED_COST: usize = 20_000;
/// An order cannot be made in steps, so the time that it holds up others counts this many times.
const UNINTERRUPTED_WEIGHT: usize = 10;
/// Beyond this many unindexed rows a query takes too long anyway, so they are not counted.
const MOST_COUNTED: usize = 16_384;

/// Runs one query on one partition.
pub(crate) struct Executor<'a> {
    pub(crate) query: &'a Query,
    pub(crate) partition: &'a Partition,
    pub(crate) store: &'a RowStore,
}

/// Some of a partition's servers, counted.
#[derive(Clone, Copy)]
struct Matches<'a> {
    filter: Filter<'a>,
    count: usize,
    /// Whether each is known to have a free seat.
    have_seats: bool,
}

impl Matches<'_> {
    /// Those of them that are in `bits`, which has no others.
    fn narrowed_to(self, bits: &FixedBitSet) -> Matches<'_> {
        Matches {
            filter: Some(bits),
            count: count_ones(bits.as_slice()),
            have_seats: self.have_seats,
        }
    }
}

impl Executor<'_> {
    /// A page of the rows that have passed the filters, which may all `have_seats`.
    pub(crate) fn page(
        &self,
        filter: Filter<'_>,
        have_seats: bool,
        offset: usize,
        limit: usize,
    ) -> Selection {
        let all_rows = Matches { filter: None, count: self.partition.len(), have_seats };
        let matches = match (filter, self.near_locations()) {
            (Some(bits), _) => all_rows.narrowed_to(bits),
            (None, Some(near)) => {
                Matches { count: self.partition.locations.count_with_texts(near), ..all_rows }
            }
            (None, None) => all_rows,
        };
        // A cursor comes only with the order of server ids, so it amounts to an offset.
        let before_cursor = self.query.cursor().map_or(0, |after| {
            let end = self.partition.by_id.seek(|row_id| self.store.ids.get(row_id) <= after);
            self.partition
                .by_id
                .up_to(end)
                .map(|row_ids| count_passing(matches.filter, row_ids))
                .sum()
        });
        let total = matches.count - before_cursor;
        let mut pager = Pager::new(before_cursor + offset, limit.min(total.saturating_sub(offset)));
        if !pager.is_full() {
            self.order(matches, &mut pager);
        }
        Selection { total: total as u32, row_ids: pager.page }
    }

    /// Roughly how many nanoseconds [`Executor::filter`] takes, and ordering by unindexed values.
    pub(crate) fn cost(&self) -> usize {
        let Self { query, partition, store } = self;
        let unindexed = |key: &str| {
            partition.meta.unindexed_rows(key).take(MOST_COUNTED).count() * UNINDEXED_COST
        };
        let conditions = query.meta.iter().map(|condition| {
            let column = partition.meta.column(condition.key(), store);
            partition.len() / 256 + column.cost(condition) + unindexed(condition.key())
        });
        let order = match &query.order().field {
            SortField::Meta(key) => unindexed(key) * UNINTERRUPTED_WEIGHT,
            _ => 0,
        };
        let names = store.names.readings(&self.sought(), &partition.members, partition.len());
        conditions.sum::<usize>() + names * NAME_COST + order
    }

    /// The texts that are looked for in names.
    pub(crate) fn sought(&self) -> Vec<Sought<'_>> {
        let words = self.query.q.iter().flat_map(|q| q.words()).map(|word| Sought::Loose(word));
        self.query.search.as_deref().map(Sought::Folded).into_iter().chain(words).collect()
    }

    /// Those of `rows` that pass every filter but the cursor. `None` stands for all of the
    /// partition's rows, so that a query without a filter pays for no bitset. Nor does the commonest
    /// one of players: the order by latency itself keeps to a ceiling that is the only filter.
    pub(crate) fn filter(&self, rows: Option<FixedBitSet>) -> Option<FixedBitSet> {
        let Self { query, partition, store } = self;
        let mut rows = self.filter_by_fields(rows);
        for condition in &query.meta {
            self.narrow(&mut rows, |rows| {
                partition.meta.retain_matching(condition, rows, store);
            });
        }
        let reads_names = !self.sought().is_empty();
        if rows.is_some() || reads_names || query.order().field != SortField::Latency {
            rows = self.filter_by_ceiling(rows);
        }
        // Last, since it reads the name of each server that is left.
        if reads_names {
            self.narrow(&mut rows, |rows| self.filter_by_name(rows, 0..usize::MAX));
        }
        rows
    }

    /// Applies `search` and `q` to some `blocks` of the bitset.
    pub(crate) fn filter_by_name(&self, rows: &mut FixedBitSet, blocks: Range<usize>) {
        let Self { query, store, .. } = self;
        if let Some(needle) = &query.search {
            store.names.retain(&[Sought::Folded(needle)], rows, blocks.clone());
        }
        if let Some(q) = &query.q {
            // These are found whatever their names.
            let at_address =
                q.address().into_iter().flat_map(|(ip, port)| store.addresses.rows_at(ip, port));
            let identified = at_address.chain(store.find(q.text())).map(|row_id| row_id as usize);
            let identified: Vec<usize> =
                identified.filter(|&row_id| rows.contains(row_id)).collect();
            let words: Vec<_> = q.words().iter().map(|word| Sought::Loose(word)).collect();
            store.names.retain(&words, rows, blocks);
            rows.extend(identified);
        }
    }

    /// Applies all filters but the ceiling and those on meta values and names. It never takes long.
    pub(crate) fn filter_by_fields(&self, mut rows: Option<FixedBitSet>) -> Option<FixedBitSet> {
        let Self { query, partition, store } = self;
        let capacity = store.capacity();
        if !query.ids.is_empty() {
            let named = query.ids.iter().filter_map(|id| store.find(id));
            let named: FixedBitSet = named.map(|row_id| row_id as usize).collect();
            self.narrow(&mut rows, |rows| intersect(rows, &named));
        }
        let with_room = store.free_slots.with_room();
        match query.has_slots {
            Some(true) => self.narrow(&mut rows, |rows| intersect(rows, with_room)),
            Some(false) => self.narrow(&mut rows, |rows| rows.difference_with(with_room)),
            None => {}
        }
        if query.min_free_slots > 0 {
            self.narrow(&mut rows, |rows| {
                store.free_slots.retain_fitting(query.min_free_slots, rows)
            });
        }
        if query.not_empty {
            self.narrow(&mut rows, |rows| intersect(rows, &store.with_players));
        }
        if let Some(tag) = &query.tag {
            self.narrow(&mut rows, |rows| store.tags.retain_having(tag, rows));
        }
        if let Some(family) = query.family {
            self.narrow(&mut rows, |rows| intersect(rows, store.addresses.rows_of(family)));
        }
        if let Some(version) = query.version.as_deref() {
            let same = partition.versions.rows_with_texts(once(version), capacity);
            self.narrow(&mut rows, |rows| intersect(rows, &same));
        }
        rows
    }

    pub(crate) fn filter_by_ceiling(&self, mut rows: Option<FixedBitSet>) -> Option<FixedBitSet> {
        if let Some(near) = self.near_locations() {
            let near = self.partition.locations.rows_with_texts(near, self.store.capacity());
            self.narrow(&mut rows, |rows| intersect(rows, &near));
        }
        rows
    }

    /// The locations that are within the ceiling, if there is one.
    fn near_locations(&self) -> Option<impl Iterator<Item = &str>> {
        self.query.ceiling().map(|_| self.accepted_latencies().map(|(id, _)| id.as_str()))
    }

    /// The locations that were measured, with their latencies, but for those beyond a ceiling.
    fn accepted_latencies(&self) -> impl Iterator<Item = (&String, &u32)> {
        let most = self.query.ceiling().unwrap_or(u32::MAX);
        self.query.latencies.iter().filter(move |(_, ms)| **ms <= most)
    }

    fn narrow(&self, rows: &mut Option<FixedBitSet>, filter: impl FnOnce(&mut FixedBitSet)) {
        let rows = rows.get_or_insert_with(|| self.all_rows());
        if !rows.is_clear() {
            filter(rows);
        }
    }

    pub(crate) fn all_rows(&self) -> FixedBitSet {
        let mut members = self.partition.members.clone();
        members.grow(self.store.capacity());
        members
    }

    fn order(&self, matches: Matches<'_>, pager: &mut Pager) {
        let Self { query, partition, store } = self;
        let descending = query.order().descending;
        match &query.order().field {
            SortField::Players => self.by_players(descending, matches, pager),
            SortField::Name => {
                let key = |row_id| name_order(store.names.loose(row_id));
                self.by_column(&partition.names, descending, key, SORT_COST_NAME, matches, pager);
            }
            SortField::UpdatedAt => {
                let time = |row_id| store.updated_at[row_id as usize];
                self.by_column(
                    &partition.updated_at,
                    descending,
                    time,
                    SORT_COST_FIELD,
                    matches,
                    pager,
                );
            }
            SortField::ServerId => self.by_id(descending, matches, pager),
            SortField::Latency => self.by_latency(descending, matches, pager),
            SortField::Meta(key) => self.by_meta(key, descending, matches, pager),
        }
    }

    fn by_players(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let Self { partition, store, .. } = self;
        if descending
            && matches.have_seats
            && !self.is_cheaper_to_sort(matches, SORT_COST_FIELD, pager)
        {
            return partition.seating_order(store).scan(matches.filter, pager);
        }
        let players = |row_id| store.players[row_id as usize];
        self.by_column(&partition.players, descending, players, SORT_COST_FIELD, matches, pager);
    }

    /// Orders by a column that every server is in, whose value for a row is `key`.
    fn by_column<K: Ord + Clone>(
        &self,
        column: &Column,
        descending: bool,
        key: impl Fn(u32) -> K,
        key_cost: u64,
        matches: Matches<'_>,
        pager: &mut Pager,
    ) {
        let id_order = &self.store.id_order;
        match self.rows_to_sort(matches, key_cost, pager) {
            Some(row_ids) if descending => {
                pager.offer_sorted(row_ids, |row_id| Reverse(key(row_id)), id_order);
            }
            Some(row_ids) => pager.offer_sorted(row_ids, key, id_order),
            None => column.scan(descending, matches.filter, id_order, pager),
        }
    }

    fn by_id(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        // Inverting every bit of a key reverses the order.
        let flip = if descending { u64::MAX } else { 0 };
        let id_order = &self.store.id_order;
        match self.rows_to_sort(matches, SORT_COST_ID, pager) {
            Some(row_ids) => {
                pager.offer_sorted(row_ids, |row_id| id_order.key(row_id) ^ flip, id_order)
            }
            None => pager.offer_list(&self.partition.by_id, matches.filter, descending),
        }
    }

    fn by_meta(&self, key: &str, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let id_order = &self.store.id_order;
        if let Some(row_ids) = self.rows_to_sort(matches, SORT_COST_META, pager) {
            return pager.offer_sorted(
                row_ids,
                |row_id| sort_key(self.query, row_id, self.store),
                id_order,
            );
        }
        let column = self.partition.meta.whole_column(key, self.store);
        column.scan(descending, matches.filter, id_order, pager);
        if !pager.is_full() {
            // Rows without the key come last, in either direction.
            let mut rest = matches.filter.unwrap_or(&self.partition.members).clone();
            rest.difference_with(&column.present(self.store.capacity()));
            self.by_id(false, matches.narrowed_to(&rest), pager);
        }
    }

    /// Takes the locations of one latency at a time, each time in the order of players.
    fn by_latency(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let mut measured: Vec<_> = self.accepted_latencies().collect();
        measured.sort_unstable_by_key(|&(_, &ms)| if descending { !ms } else { ms });
        let located_at = |locations: &[(&String, &u32)]| {
            let ids = locations.iter().map(|(id, _)| id.as_str());
            self.partition.locations.rows_with_texts(ids, self.store.capacity())
        };
        for tied in measured.chunk_by(|a, b| a.1 == b.1) {
            let mut here = located_at(tied);
            if let Some(rows) = matches.filter {
                intersect(here.to_mut(), rows);
            }
            let matches = matches.narrowed_to(&here);
            if !pager.try_skip(matches.count) {
                self.by_players(true, matches, pager);
            }
            if pager.is_full() {
                return;
            }
        }
        // Rows whose latency is unknown come last, in either direction.
        let mut rest = matches.filter.unwrap_or(&self.partition.members).clone();
        rest.difference_with(&located_at(&measured));
        self.by_players(true, matches.narrowed_to(&rest), pager);
    }

    /// The matches, if they are to be sorted.
    fn rows_to_sort(
        &self,
        matches: Matches<'_>,
        cost_each: u64,
        pager: &Pager,
    ) -> Option<Vec<u32>> {
        let filter =
            matches.filter.filter(|_| self.is_cheaper_to_sort(matches, cost_each, pager))?;
        Some(ones(filter.as_slice(), matches.count))
    }

    /// Whether sorting the matches at `cost_each` is cheaper than scanning a column to find them.
    fn is_cheaper_to_sort(&self, matches: Matches<'_>, cost_each: u64, pager: &Pager) -> bool {
        let count = matches.count as u64;
        // If the matches are spread evenly, a scan reads the share of all rows that the page needs.
        let scan_cost =
            self.partition.len() as u64 * count.min(pager.wanted() as u64) / count.max(1);
        // Finding the matches takes a step for each block of their bitset.
        count * cost_each + self.store.capacity() as u64 / u64::from(usize::BITS) <= scan_cost
    }
}

/// A row's place in a query's order, the slow way.
pub(crate) fn sort_key(query: &Query, row_id: u32, store: &RowStore) -> SortKey {
    let row = store.row(row_id);
    query.sort_key(&row, query.latency_of(&row), store.updated_at[row_id as usize])
}
