//! A column for each meta key, within a budget of memory.
//!
//! Hosts choose the keys, and a key that two rows share takes a hundred times the bytes that sent
//! it. So once the columns have used up their budget, a new value is left out of them. Queries read
//! such a value from its row's JSON, which is slow and exact.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, Condition, Folded, MetaValue, Operator, ValueCount};

use crate::column::{Column, fits_facet};
use crate::row_store::RowStore;
use crate::unindexed::Unindexed;

const MOST_FACETS: usize = 16;
/// Among so few servers, having no value in common does not mark a key as an id.
const FEW_SERVERS: usize = 8;
/// The columns may take this much, beside their share for each row.
const FREE_BYTES: usize = 1 << 20;
/// A row with more keys than this gets only the first half of the budget. Any other joins a shared
/// value even when all of it is used up. So the filters that players use stay fast.
const FEW_KEYS: usize = 64;
/// What a key takes in the map of keys, beside its text.
const KEY_BYTES: usize = 160;

/// Keys, by how many rows have them.
type Ranking = BTreeSet<(Reverse<usize>, Arc<str>)>;

/// The columns of all meta keys in one partition.
pub(crate) struct MetaColumns {
    keys: BTreeMap<Arc<str>, MetaColumn>,
    /// The keys that have a facet, commonest first.
    facets: Ranking,
    unindexed: Unindexed,
    /// About how much memory `keys` takes.
    bytes: usize,
    /// How much it may take for each row that the index has room for.
    bytes_a_row: usize,
    /// Whether large columns hold their new values back.
    pub(crate) is_loading: bool,
}

/// The values of one meta key.
enum MetaColumn {
    /// Only one row has used the key, so its value is stored in place of a column.
    Inline { row_id: u32, folded: Box<str>, is_float: bool },
    /// Two rows or more have had the key at once. The box keeps inline keys small.
    Indexed(Box<NamedColumn>),
}

struct NamedColumn {
    /// The key, which is shared with the ranking of facets.
    name: Arc<str>,
    column: Column,
    /// What the column took at its last change.
    bytes: usize,
}

/// What becomes of one key of one row. `None` means that the row lacks the key.
pub(crate) struct KeyChange<'a> {
    pub(crate) name: &'a str,
    pub(crate) old: Option<&'a MetaValue<'a>>,
    pub(crate) new: Option<&'a MetaValue<'a>>,
    /// How many keys the row has afterwards.
    pub(crate) key_count: usize,
}

impl NamedColumn {
    /// Changes the column, and with it its size and its place among the `facets`.
    fn change(&mut self, facets: &mut Ranking, store: &RowStore, change: impl FnOnce(&mut Column)) {
        let facet_rank = |column: &Column| column.has_facet().then_some(Reverse(column.len()));
        let old_rank = facet_rank(&self.column);
        change(&mut self.column);
        let new_rank = facet_rank(&self.column);
        if old_rank != new_rank {
            if let Some(rank) = old_rank {
                facets.remove(&(rank, self.name.clone()));
            }
            if let Some(rank) = new_rank {
                facets.insert((rank, self.name.clone()));
            }
        }
        self.bytes = self.column.bytes(store.capacity());
    }
}

impl MetaColumn {
    /// How many rows have this key.
    fn len(&self) -> usize {
        match self {
            Self::Indexed(named) => named.column.len(),
            Self::Inline { .. } => 1,
        }
    }

    fn bytes(&self, name: &str) -> usize {
        let values = match self {
            Self::Indexed(named) => name.len() + named.bytes,
            Self::Inline { folded, .. } => folded.len(),
        };
        KEY_BYTES + name.len() + values
    }

    /// An inline value gets a temporary column, so that queries need no second code path.
    fn column(&self, store: &RowStore) -> Cow<'_, Column> {
        match self {
            Self::Indexed(named) => Cow::Borrowed(&named.column),
            Self::Inline { row_id, folded, is_float } => {
                let mut column = Column::default();
                column.insert(*row_id, Comparable::new(folded, *is_float), None, store);
                Cow::Owned(column)
            }
        }
    }
}

/// Gives `use_it` a value as columns compare it.
fn with_comparable<T>(value: &MetaValue<'_>, use_it: impl FnOnce(Comparable<'_>) -> T) -> T {
    use_it(Comparable::new(&Folded::new(value.text()), value.is_float()))
}

/// The same for a row's value of `key`, which is read from its JSON.
fn with_stored<T>(
    store: &RowStore,
    row_id: u32,
    key: &str,
    use_it: impl FnOnce(Comparable<'_>) -> T,
) -> Option<T> {
    Some(with_comparable(&store.row(row_id).meta?.get(key)?, use_it))
}

/// Writes.
impl MetaColumns {
    pub(crate) fn new(bytes_a_row: usize) -> Self {
        Self {
            keys: BTreeMap::new(),
            facets: BTreeSet::new(),
            unindexed: Unindexed::default(),
            bytes: 0,
            bytes_a_row,
            is_loading: false,
        }
    }

    /// Has the columns insert what they have held back, and hold back no more.
    pub(crate) fn finish_loading(&mut self, store: &RowStore) {
        self.is_loading = false;
        for key in self.keys.values_mut() {
            if let MetaColumn::Indexed(named) = key {
                self.bytes -= named.bytes;
                named.change(&mut self.facets, store, |column| column.catch_up(store));
                self.bytes += named.bytes;
            }
        }
    }

    /// Moves `row_id` from one value of a key to another.
    pub(crate) fn change(&mut self, row_id: u32, change: KeyChange<'_>, store: &RowStore) {
        let KeyChange { name, mut old, mut new, key_count } = change;
        let has = |value: Comparable<'_>| self.column(name, store).has(row_id, value, store);
        if !self.unindexed.is_empty() && old.is_some_and(|old| !with_comparable(old, has)) {
            self.unindexed.remove(name, row_id);
            old = None;
        }
        let budget = FREE_BYTES + self.bytes_a_row * store.capacity();
        // What is held back is counted at its worst, and no value may be left out for that.
        if self.is_loading && self.bytes > budget / 2 {
            self.finish_loading(store);
        }
        let is_full = self.bytes > if key_count <= FEW_KEYS { budget } else { budget / 2 };
        let is_cheap = |value: Comparable<'_>| {
            key_count <= FEW_KEYS && self.column(name, store).is_shared(value)
        };
        if is_full && new.is_some_and(|new| !with_comparable(new, is_cheap)) {
            self.unindexed.insert(name, row_id);
            new = None;
        }
        if old.is_some() || new.is_some() {
            self.change_column(row_id, name, old, new, store);
        }
    }

    fn change_column(
        &mut self,
        row_id: u32,
        name: &str,
        old: Option<&MetaValue<'_>>,
        new: Option<&MetaValue<'_>>,
        store: &RowStore,
    ) {
        let key = self.keys.get_mut(name);
        self.bytes -= key.as_deref().map_or(0, |key| key.bytes(name));
        let other_rows = key.as_deref().map_or(0, MetaColumn::len) - usize::from(old.is_some());
        let key = match key {
            Some(key) if other_rows > 0 => key,
            _ => {
                // A facet takes two rows that share a value, so this key is not in the ranking.
                self.keys.remove(name);
                if let Some(new) = new {
                    let folded = Box::from(&*Folded::new(new.text()));
                    let inline = MetaColumn::Inline { row_id, folded, is_float: new.is_float() };
                    self.bytes += inline.bytes(name);
                    self.keys.insert(name.into(), inline);
                }
                return;
            }
        };
        if let MetaColumn::Inline { .. } = key {
            let column = key.column(store).into_owned();
            *key =
                MetaColumn::Indexed(Box::new(NamedColumn { name: name.into(), column, bytes: 0 }));
        }
        let MetaColumn::Indexed(named) = key else { return };
        if self.is_loading {
            named.column.defer_if_large();
        }
        named.change(&mut self.facets, store, |column| {
            if let Some(old) = old {
                with_comparable(old, |value| column.remove(row_id, value, store));
            }
            if let Some(new) = new {
                let is_shown = !name.is_empty() && fits_facet(name) && fits_facet(new.text());
                let spelling = is_shown.then(|| new.text());
                with_comparable(new, |value| column.insert(row_id, value, spelling, store));
            }
        });
        self.bytes += key.bytes(name);
    }
}

/// Queries.
impl MetaColumns {
    /// The column of `key`, without its unindexed rows. It is empty if no row has that key.
    pub(crate) fn column(&self, key: &str, store: &RowStore) -> Cow<'_, Column> {
        self.keys.get(key).map(|key| key.column(store)).unwrap_or_default()
    }

    /// The rows that may have a value of `key` which its column lacks.
    pub(crate) fn unindexed_rows(&self, key: &str) -> impl Iterator<Item = u32> + use<'_> {
        self.unindexed.rows(key)
    }

    /// The column of `key` with all of its rows, which is a copy if some are unindexed.
    pub(crate) fn whole_column(&self, key: &str, store: &RowStore) -> Cow<'_, Column> {
        let mut column = self.column(key, store);
        for row_id in self.unindexed.rows(key) {
            with_stored(store, row_id, key, |value| {
                if !column.has(row_id, value, store) {
                    column.to_mut().insert(row_id, value, None, store);
                }
            });
        }
        column
    }

    /// Keeps the rows that meet `condition`, unindexed ones included.
    pub(crate) fn retain_matching(
        &self,
        condition: &Condition,
        rows: &mut FixedBitSet,
        store: &RowStore,
    ) {
        let key = condition.key();
        let passes = |&row_id: &u32| {
            rows.contains(row_id as usize)
                && with_stored(store, row_id, key, |value| condition.holds(value)) == Some(true)
        };
        let unindexed: Vec<u32> = self.unindexed.rows(key).filter(passes).collect();
        self.column(key, store).retain_matching(condition, rows);
        rows.extend(unindexed.into_iter().map(|row_id| row_id as usize));
    }

    /// The commonest values of the commonest keys, among `listed` servers. Only values that
    /// are in a column count.
    pub(crate) fn facets(
        &self,
        listed: usize,
        store: &RowStore,
    ) -> BTreeMap<String, Vec<ValueCount>> {
        let facet = |key: &str| {
            let column = self.column(key, store);
            let spell = |row_id| {
                let text = store.row(row_id).meta?.get(key)?.text().to_owned();
                fits_facet(&text).then_some(text)
            };
            // A float and a string can share a text, and a filter on `2` also finds `2.0`.
            column.facet(spell, |facet| {
                let mut seen = BTreeSet::new();
                facet.retain(|item| seen.insert(Folded::new(&item.value)));
                for item in facet {
                    let filter = Condition::new(key, Operator::Eq, &item.value);
                    item.servers = column.count(&filter) as u32;
                }
            })
        };
        let mut all_keys = BTreeSet::new();
        let keys = if listed <= FEW_SERVERS {
            for (name, key) in &self.keys {
                if !name.is_empty() && fits_facet(name) {
                    all_keys.insert((Reverse(key.len()), name.clone()));
                }
            }
            &all_keys
        } else {
            &self.facets
        };
        let facets = keys.iter().take(MOST_FACETS).map(|(_, key)| (key.to_string(), facet(key)));
        facets.filter(|(_, facet)| !facet.is_empty()).collect()
    }
}
