//! Answers a query from one shelf: filters become one bitset, whose count is the total, and an
//! order is walked until the page is full.

use std::cmp::Reverse;
use std::iter::once;

use fixedbitset::FixedBitSet;
use musterlist_api::{Query, SortField, SortKey};

use crate::Selection;
use crate::column::Column;
use crate::pager::{Filter, Pager, count_passing};
use crate::servers::Servers;
use crate::shelf::Shelf;

/// A query, and what it is put to.
pub(crate) struct Search<'a> {
    pub(crate) query: &'a Query,
    pub(crate) shelf: &'a Shelf,
    pub(crate) servers: &'a Servers,
}

/// Some of a shelf's servers, counted.
#[derive(Clone, Copy)]
struct Matches<'a> {
    filter: Filter<'a>,
    count: usize,
}

impl<'a> Matches<'a> {
    fn of(bits: &'a FixedBitSet) -> Self {
        Self { filter: Some(bits), count: count_ones(bits.as_slice()) }
    }
}

/// Several times faster with instructions that not every processor has, so they are asked for.
#[multiversion::multiversion(targets("x86_64+avx2+popcnt", "x86_64+popcnt"))]
fn count_ones(words: &[usize]) -> usize {
    let mut count = 0;
    for word in words {
        count += word.count_ones() as usize;
    }
    count
}

impl Search<'_> {
    pub(crate) fn page(&self, offset: usize, limit: usize) -> Selection {
        let bits = self.filter();
        let everyone = Matches { filter: None, count: self.shelf.len() };
        let matches = bits.as_ref().map_or(everyone, Matches::of);
        let passed = self.query.cursor().map_or(0, |after| {
            let end = self.shelf.by_id.seek(|slot| self.servers.ids.get(slot) <= after);
            self.shelf.by_id.up_to(end).map(|slots| count_passing(matches.filter, slots)).sum()
        });
        let total = matches.count - passed;
        let mut pager = Pager::new(passed + offset, limit.min(total.saturating_sub(offset)));
        if !pager.is_full() {
            self.order(matches, &mut pager);
        }
        Selection { total: total as u32, slots: pager.page }
    }

    /// Roughly how many nanoseconds [`Search::page`] takes.
    pub(crate) fn cost(&self) -> usize {
        let Self { query, shelf, servers } = self;
        let conditions = query.meta.iter().map(|condition| {
            shelf.len() / 256 + shelf.meta.column(condition.key(), servers).cost(condition)
        });
        let names = query.search.as_deref().map_or(0, |needle| {
            servers.names.candidates(needle).unwrap_or(usize::MAX).min(shelf.len())
        });
        conditions.sum::<usize>() + names * 8
    }

    /// The slots that pass every filter but the cursor, or `None` if there is no such filter.
    fn filter(&self) -> Option<FixedBitSet> {
        let Self { query, shelf, servers } = self;
        let capacity = servers.capacity();
        let mut matches = None;
        let mut narrow = |narrow: &dyn Fn(&mut FixedBitSet)| {
            let matches = matches.get_or_insert_with(|| self.everyone());
            if !matches.is_clear() {
                narrow(matches);
            }
        };
        if !query.ids.is_empty() {
            let slots = || query.ids.iter().filter_map(|id| servers.find(id));
            narrow(&|bits| bits.intersect_with(&slots().map(|slot| slot as usize).collect()));
        }
        match query.has_slots {
            Some(true) => narrow(&|bits| bits.intersect_with(&servers.has_slots)),
            Some(false) => narrow(&|bits| bits.difference_with(&servers.has_slots)),
            None => {}
        }
        if let Some(version) = query.version.as_deref() {
            narrow(&|bits| bits.intersect_with(&shelf.versions.having(once(version), capacity)));
        }
        if let Some(most) = query.ceiling() {
            let near = query.latencies.iter().filter(|(_, ms)| **ms <= most);
            let near = shelf.locations.having(near.map(|(id, _)| id.as_str()), capacity);
            narrow(&|bits| bits.intersect_with(&near));
        }
        for condition in &query.meta {
            narrow(&|bits| shelf.meta.column(condition.key(), servers).narrow(condition, bits));
        }
        // Last, since it reads the name of each server that is left.
        if let Some(needle) = &query.search {
            narrow(&|bits| servers.names.narrow(needle, bits));
        }
        matches
    }

    fn everyone(&self) -> FixedBitSet {
        let mut members = self.shelf.members.clone();
        members.grow(self.servers.capacity());
        members
    }

    fn order(&self, matches: Matches<'_>, pager: &mut Pager) {
        let Self { query, shelf, servers } = self;
        let descending = query.order().descending;
        match &query.order().field {
            SortField::Players => self.by_players(descending, matches, pager),
            SortField::Name => {
                self.by(&shelf.names, descending, |slot| servers.names.get(slot), matches, pager);
            }
            SortField::UpdatedAt => {
                let time = |slot| servers.updated_at[slot as usize];
                self.by(&shelf.updated_at, descending, time, matches, pager);
            }
            SortField::ServerId => self.by_id(descending, matches, pager),
            SortField::Latency => self.by_latency(descending, matches, pager),
            SortField::Meta(key) => self.by_meta(key, descending, matches, pager),
        }
    }

    fn by_players(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let players = |slot| self.servers.players[slot as usize];
        self.by(&self.shelf.players, descending, players, matches, pager);
    }

    /// Orders by a column that every server is in, whose value for a slot is `key`.
    fn by<K: Ord + Clone>(
        &self,
        column: &Column,
        descending: bool,
        key: impl Fn(u32) -> K,
        matches: Matches<'_>,
        pager: &mut Pager,
    ) {
        let labels = &self.servers.labels;
        match self.few(matches, 10, pager) {
            Some(few) if descending => {
                pager.offer_sorted(few, |slot| Reverse(key(slot)), labels);
            }
            Some(few) => pager.offer_sorted(few, key, labels),
            None => column.walk(descending, matches.filter, labels, pager),
        }
    }

    fn by_id(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let flip = if descending { u64::MAX } else { 0 };
        let labels = &self.servers.labels;
        match self.few(matches, 16, pager) {
            Some(few) => pager.offer_sorted(few, |slot| labels.of(slot) ^ flip, labels),
            None => pager.offer_list(&self.shelf.by_id, matches.filter, descending),
        }
    }

    fn by_meta(&self, key: &str, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let labels = &self.servers.labels;
        if let Some(few) = self.few(matches, 2000, pager) {
            return pager.offer_sorted(
                few,
                |slot| sort_key(self.query, slot, self.servers),
                labels,
            );
        }
        let column = self.shelf.meta.column(key, self.servers);
        column.walk(descending, matches.filter, labels, pager);
        if !pager.is_full() {
            let mut rest = matches.filter.unwrap_or(&self.shelf.members).clone();
            rest.difference_with(&column.present(self.servers.capacity()));
            self.by_id(false, Matches::of(&rest), pager);
        }
    }

    /// Takes the locations of one latency at a time, each time in the order of players.
    fn by_latency(&self, descending: bool, matches: Matches<'_>, pager: &mut Pager) {
        let mut measured: Vec<_> = self.query.latencies.iter().collect();
        measured.retain(|(_, ms)| self.query.ceiling().is_none_or(|most| **ms <= most));
        measured.sort_unstable_by_key(|&(_, &ms)| if descending { !ms } else { ms });
        let mut rest = matches.filter.unwrap_or(&self.shelf.members).clone();
        for tied in measured.chunk_by(|a, b| a.1 == b.1) {
            let ids = tied.iter().map(|(id, _)| id.as_str());
            let mut here = self.shelf.locations.having(ids, self.servers.capacity()).into_owned();
            here.intersect_with(&rest);
            let matches = Matches::of(&here);
            if !pager.skips(matches.count) {
                self.by_players(true, matches, pager);
            }
            if pager.is_full() {
                return;
            }
            rest.difference_with(&here);
        }
        self.by_players(true, Matches::of(&rest), pager);
    }

    /// The matches, if sorting them at `steps_each` is cheaper than walking an order to find them.
    fn few(&self, matches: Matches<'_>, steps_each: u64, pager: &Pager) -> Option<Vec<u32>> {
        let (count, all) = (matches.count as u64, self.shelf.len() as u64);
        let walk = all * count.min(pager.wanted() as u64) / count.max(1);
        let filter = matches.filter.filter(|_| count * steps_each <= walk)?;
        Some(ones(filter.as_slice(), matches.count))
    }
}

/// The `count` slots in a sparse bitset. Taking two from each word, whether it has them or not,
/// is faster than a branch that cannot be predicted.
fn ones(words: &[usize], count: usize) -> Vec<u32> {
    let (mut slots, mut end) = (vec![0; count + 1], 0);
    for (index, &(mut word)) in words.iter().enumerate() {
        loop {
            for _ in 0..2 {
                slots[end] = index as u32 * usize::BITS + word.trailing_zeros();
                end += usize::from(word != 0);
                word &= word.wrapping_sub(1);
            }
            if word == 0 {
                break;
            }
        }
    }
    slots.truncate(count);
    slots
}

/// A slot's place in a query's order, the slow way.
pub(crate) fn sort_key(query: &Query, slot: u32, servers: &Servers) -> SortKey {
    let row = servers.row(slot);
    query.sort_key(&row, query.latency_of(&row), servers.updated_at[slot as usize])
}
