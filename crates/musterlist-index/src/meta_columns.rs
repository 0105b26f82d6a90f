//! A column for each meta key. Hosts choose the keys, so a rare one must cost little.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use musterlist_api::{Comparable, Condition, Folded, MetaValue, Operator, ValueCount};

use crate::column::{Column, fits_facet};
use crate::row_store::RowStore;

const MOST_FACETS: usize = 16;
/// Among so few servers, having no value in common does not mark a key as an id.
const FEW_SERVERS: usize = 8;

/// The columns of all meta keys in one partition.
#[derive(Default)]
pub(crate) struct MetaColumns {
    keys: BTreeMap<Arc<str>, MetaColumn>,
    /// The keys that have a facet, commonest first.
    facets: BTreeSet<(Reverse<usize>, Arc<str>)>,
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
}

impl MetaColumn {
    /// How many rows have this key.
    fn len(&self) -> usize {
        match self {
            Self::Indexed(named) => named.column.len(),
            Self::Inline { .. } => 1,
        }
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

impl MetaColumns {
    /// The column of `key`, which is empty if no row has that key.
    pub(crate) fn column(&self, key: &str, store: &RowStore) -> Cow<'_, Column> {
        self.keys.get(key).map(|key| key.column(store)).unwrap_or_default()
    }

    /// Moves `row_id` from one value of `name` to another. `None` means that it lacks the key.
    pub(crate) fn change(
        &mut self,
        row_id: u32,
        name: &str,
        old: Option<&MetaValue<'_>>,
        new: Option<&MetaValue<'_>>,
        store: &RowStore,
    ) {
        let key = self.keys.get_mut(name);
        let other_rows = key.as_deref().map_or(0, MetaColumn::len) - usize::from(old.is_some());
        let key = match key {
            Some(key) if other_rows > 0 => key,
            _ => {
                // A facet takes two rows that share a value, so this key is not in the ranking.
                self.keys.remove(name);
                if let Some(new) = new {
                    let folded = Box::from(&*Folded::new(new.text()));
                    let inline = MetaColumn::Inline { row_id, folded, is_float: new.is_float() };
                    self.keys.insert(name.into(), inline);
                }
                return;
            }
        };
        if let MetaColumn::Inline { .. } = key {
            let column = key.column(store).into_owned();
            *key = MetaColumn::Indexed(Box::new(NamedColumn { name: name.into(), column }));
        }
        let MetaColumn::Indexed(named) = key else { return };
        let NamedColumn { name, column } = &mut **named;

        let facet_rank = |column: &Column| column.has_facet().then_some(Reverse(column.len()));
        let old_rank = facet_rank(column);
        if let Some(old) = old {
            column.remove(row_id, Comparable::new(&Folded::new(old.text()), old.is_float()), store);
        }
        if let Some(new) = new {
            let folded = Folded::new(new.text());
            let is_shown = !name.is_empty() && fits_facet(name) && fits_facet(new.text());
            let spelling = is_shown.then(|| new.text());
            column.insert(row_id, Comparable::new(&folded, new.is_float()), spelling, store);
        }
        let new_rank = facet_rank(column);
        if old_rank != new_rank {
            if let Some(rank) = old_rank {
                self.facets.remove(&(rank, name.clone()));
            }
            if let Some(rank) = new_rank {
                self.facets.insert((rank, name.clone()));
            }
        }
    }

    /// The commonest values of the commonest keys, among `listed` servers.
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
