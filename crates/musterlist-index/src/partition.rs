//! The columns of one set of servers. Listed and hidden servers have a partition each, so a
//! player's query never has to step over a hidden one.

use std::borrow::Cow;
use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, Location, Meta, MetaValue, Row, Summary, loose_form, name_order};

use crate::column::{Column, fits_facet, number, text};
use crate::meta_columns::{KeyChange, MetaColumns};
use crate::row_list::RowList;
use crate::row_store::RowStore;
use crate::seating_order::SeatingOrder;

pub(crate) struct Partition {
    pub(crate) members: FixedBitSet,
    pub(crate) by_id: RowList,
    pub(crate) players: Column,
    pub(crate) names: Column,
    pub(crate) updated_at: Column,
    pub(crate) versions: Column,
    /// This is kept apart from the meta key, since a latency's location is matched exactly.
    pub(crate) locations: Column,
    pub(crate) meta: MetaColumns,
    /// Made by the first quick-join that needs it, and then kept up to date.
    seating_order: OnceLock<SeatingOrder>,
    is_loading: bool,
}

/// A row, and when it was reported.
#[derive(Clone, Copy)]
pub(crate) struct Report<'a> {
    pub(crate) row: &'a Row,
    pub(crate) updated_at: u64,
}

/// Something of a row before and after a write. `None` means that it is absent.
#[derive(Clone, Copy)]
struct Change<T> {
    old: Option<T>,
    new: Option<T>,
}

impl<T> Change<T> {
    fn map<U>(self, part: impl Fn(T) -> U) -> Change<U> {
        Change { old: self.old.map(&part), new: self.new.map(&part) }
    }

    fn and_then<U>(self, part: impl Fn(T) -> Option<U>) -> Change<U> {
        Change { old: self.old.and_then(&part), new: self.new.and_then(&part) }
    }
}

impl Partition {
    /// Its meta columns may take `meta_bytes_a_row` for each row that the index has room for.
    pub(crate) fn new(meta_bytes_a_row: usize) -> Self {
        Self {
            members: FixedBitSet::new(),
            by_id: RowList::default(),
            players: Column::default(),
            names: Column::default(),
            updated_at: Column::default(),
            versions: Column::default(),
            locations: Column::default(),
            meta: MetaColumns::new(meta_bytes_a_row),
            seating_order: OnceLock::new(),
            is_loading: false,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn contains(&self, row_id: u32) -> bool {
        self.members.contains(row_id as usize)
    }

    pub(crate) fn seating_order(&self, store: &RowStore) -> &SeatingOrder {
        self.seating_order.get_or_init(|| SeatingOrder::new(&self.by_id, store))
    }

    /// Lets the columns hold back the values of new rows, until [`finish_loading`](Self::finish_loading).
    pub(crate) fn begin_loading(&mut self) {
        self.is_loading = true;
        self.meta.is_loading = true;
    }

    pub(crate) fn finish_loading(&mut self, store: &RowStore) {
        if std::mem::take(&mut self.is_loading) {
            self.names.catch_up(store);
            self.updated_at.catch_up(store);
            self.meta.finish_loading(store);
        }
    }

    /// Adds, updates or removes a server, touching only the columns in which it differs.
    ///
    /// Columns find a row by its value, so `old` must be exactly what the partition last got.
    pub(crate) fn change(
        &mut self,
        row_id: u32,
        old: Option<Report<'_>>,
        new: Option<Report<'_>>,
        store: &RowStore,
    ) {
        if old.is_none() {
            self.members.grow_and_insert(row_id as usize);
            self.by_id.insert(row_id, &store.id_order);
        } else if new.is_none() {
            self.members.remove(row_id as usize);
            self.by_id.remove(row_id, &store.id_order);
        }
        if self.is_loading {
            self.names.defer_if_large();
            self.updated_at.defer_if_large();
        }
        let reports = Change { old, new };
        let times = reports.map(|report| report.updated_at);
        replace(&mut self.updated_at, row_id, times, number, None, store);

        let rows = reports.map(|report| report.row);
        let players = rows.map(|row| u64::from(row.players));
        replace(&mut self.players, row_id, players, number, None, store);
        if store.has_free_seat(row_id) {
            self.reseat(row_id, rows.map(|row| row.players), store);
        }

        // Names are compared first, because making their keys is slow and they seldom change.
        let names = rows.map(|row| &row.name);
        if names.old != names.new {
            let keys = names.map(|name| name_order(&loose_form(name)));
            let keys = Change { old: keys.old.as_deref(), new: keys.new.as_deref() };
            replace(&mut self.names, row_id, keys, text, None, store);
        }

        let versions = rows.and_then(|row| row.version.as_deref());
        let spelling = versions.new.filter(|version| is_facet_version(version));
        replace(&mut self.versions, row_id, versions, text, spelling, store);

        let metas = rows.and_then(|row| row.meta.as_ref());
        if metas.old != metas.new {
            self.change_meta(row_id, &sorted_members(metas.old), &sorted_members(metas.new), store);
        }
    }

    /// Notes a heartbeat that changed nothing else.
    pub(crate) fn touch(&mut self, row_id: u32, old: u64, new: u64, store: &RowStore) {
        let times = Change { old: Some(old), new: Some(new) };
        replace(&mut self.updated_at, row_id, times, number, None, store);
    }

    /// Notes that a server has got its first free seat, or has lost its last.
    pub(crate) fn set_has_seat(&mut self, row_id: u32, has_seat: bool, store: &RowStore) {
        let players = store.players[row_id as usize];
        let change =
            Change { old: (!has_seat).then_some(players), new: has_seat.then_some(players) };
        self.reseat(row_id, change, store);
    }

    fn reseat(&mut self, row_id: u32, players: Change<u32>, store: &RowStore) {
        let Some(order) = self.seating_order.get_mut().filter(|_| players.old != players.new)
        else {
            return;
        };
        if let Some(old) = players.old {
            order.remove(row_id, old, store);
        }
        if let Some(new) = players.new {
            order.insert(row_id, new, store);
        }
    }

    /// Steps through both sorted lists together, as a merge join does, to meet each key once.
    fn change_meta(
        &mut self,
        row_id: u32,
        old: &[Member<'_>],
        new: &[Member<'_>],
        store: &RowStore,
    ) {
        let key_count = new.len();
        let mut old = old.iter().peekable();
        let mut new = new.iter().peekable();
        loop {
            let key: &str = match (old.peek().copied(), new.peek().copied()) {
                (Some((old_key, _)), Some((new_key, _))) => old_key.min(new_key),
                (Some((key, _)), None) | (None, Some((key, _))) => key,
                (None, None) => return,
            };
            let values = Change {
                old: old.next_if(|(name, _)| name == key).map(|(_, value)| value),
                new: new.next_if(|(name, _)| name == key).map(|(_, value)| value),
            };
            if values.old == values.new {
                continue;
            }
            let change = KeyChange { name: key, old: values.old, new: values.new, key_count };
            self.meta.change(row_id, change, store);
            if key == Meta::LOCATION {
                let locations =
                    values.and_then(|value| value.as_str().filter(|id| Location::is_id(id)));
                replace(&mut self.locations, row_id, locations, text, None, store);
            }
        }
    }

    /// A summary with just its menus.
    pub(crate) fn facets(&self, store: &RowStore) -> Summary {
        let spell = |row_id| store.row(row_id).version.filter(|version| is_facet_version(version));
        Summary {
            versions: self.versions.facet(spell, |_| {}),
            meta: self.meta.facets(self.len(), store),
            ..Summary::default()
        }
    }
}

/// Moves a row from its old value in `column` to its new one, if they differ.
fn replace<'a, T: PartialEq>(
    column: &mut Column,
    row_id: u32,
    change: Change<T>,
    value: impl Fn(T) -> Comparable<'a>,
    spelling: Option<&str>,
    store: &RowStore,
) {
    if change.old == change.new {
        return;
    }
    if let Some(old) = change.old {
        column.remove(row_id, value(old), store);
    }
    if let Some(new) = change.new {
        column.insert(row_id, value(new), spelling, store);
    }
}

/// An empty version is no filter, so no facet can offer it.
fn is_facet_version(version: &str) -> bool {
    !version.is_empty() && fits_facet(version)
}

/// A meta key and its value.
type Member<'a> = (Cow<'a, str>, MetaValue<'a>);

/// The members of `meta`, sorted by key and with each key once.
fn sorted_members(meta: Option<&Meta>) -> Vec<Member<'_>> {
    let mut values = Vec::with_capacity(16);
    values.extend(meta.into_iter().flat_map(Meta::values));
    values.sort_by(|a, b| a.0.cmp(&b.0));
    values.dedup_by(|a, b| a.0 == b.0);
    values
}
