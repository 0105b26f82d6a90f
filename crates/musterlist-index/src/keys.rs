//! A column for each meta key. Hosts choose the keys, so a rare one must cost little.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use musterlist_api::{Comparable, Condition, Folded, MetaValue, Operator, ValueCount};

use crate::column::{Column, fits_menu};
use crate::servers::Servers;

const MOST_MENUS: usize = 16;
/// Among so few servers, having no value in common does not mark a key as an id.
const FEW_SERVERS: usize = 8;

#[derive(Default)]
pub(crate) struct Keys {
    keys: BTreeMap<Arc<str>, Key>,
    /// The keys that have a menu, commonest first.
    menus: BTreeSet<(Reverse<usize>, Arc<str>)>,
}

enum Key {
    /// Only one server has used it, so it has no column yet.
    Lone {
        slot: u32,
        folded: Box<str>,
        is_float: bool,
    },
    Shared(Box<(Arc<str>, Column)>),
}

impl Key {
    /// How many servers have it.
    fn len(&self) -> usize {
        match self {
            Self::Shared(shared) => shared.1.len(),
            Self::Lone { .. } => 1,
        }
    }

    fn column(&self, servers: &Servers) -> Cow<'_, Column> {
        match self {
            Self::Shared(shared) => Cow::Borrowed(&shared.1),
            Self::Lone { slot, folded, is_float } => {
                let mut column = Column::default();
                column.insert(*slot, Comparable::new(folded, *is_float), None, servers);
                Cow::Owned(column)
            }
        }
    }
}

impl Keys {
    pub(crate) fn column(&self, key: &str, servers: &Servers) -> Cow<'_, Column> {
        self.keys.get(key).map(|key| key.column(servers)).unwrap_or_default()
    }

    /// Moves `slot` from one value of `name` to another.
    pub(crate) fn change(
        &mut self,
        slot: u32,
        name: &str,
        old: Option<&MetaValue<'_>>,
        new: Option<&MetaValue<'_>>,
        servers: &Servers,
    ) {
        let key = self.keys.get_mut(name);
        let others = key.as_deref().map_or(0, Key::len) - usize::from(old.is_some());
        let Some(key) = key.filter(|_| others > 0) else {
            self.keys.remove(name);
            self.keys.extend(new.map(|new| {
                let folded = Box::from(&*Folded::new(new.text()));
                (name.into(), Key::Lone { slot, folded, is_float: new.is_float() })
            }));
            return;
        };
        if let Key::Lone { .. } = key {
            *key = Key::Shared(Box::new((name.into(), key.column(servers).into_owned())));
        }
        let Key::Shared(shared) = key else { return };
        let (name, column) = &mut **shared;

        let standing = |column: &Column| column.has_menu().then_some(Reverse(column.len()));
        let before = standing(column);
        if let Some(old) = old {
            column.remove(slot, Comparable::new(&Folded::new(old.text()), old.is_float()), servers);
        }
        if let Some(new) = new {
            let folded = Folded::new(new.text());
            let is_shown = !name.is_empty() && fits_menu(name) && fits_menu(new.text());
            let spelling = is_shown.then(|| new.text());
            column.insert(slot, Comparable::new(&folded, new.is_float()), spelling, servers);
        }
        let after = standing(column);
        if before != after {
            before.map(|standing| self.menus.remove(&(standing, name.clone())));
            after.map(|standing| self.menus.insert((standing, name.clone())));
        }
    }

    /// The commonest values of the commonest keys, among `listed` servers.
    pub(crate) fn menus(
        &self,
        listed: usize,
        servers: &Servers,
    ) -> BTreeMap<String, Vec<ValueCount>> {
        let menu = |key: &str| {
            let column = self.column(key, servers);
            let spell = |slot| {
                let text = servers.row(slot).meta?.get(key)?.text().to_owned();
                fits_menu(&text).then_some(text)
            };
            // A float and a string can share a text, and a filter on `2` also finds `2.0`.
            column.menu(spell, |menu| {
                let mut seen = BTreeSet::new();
                menu.retain(|item| seen.insert(Folded::new(&item.value)));
                for item in menu {
                    let filter = Condition::new(key, Operator::Eq, &item.value);
                    item.servers = column.count(&filter) as u32;
                }
            })
        };
        let mut of_few = BTreeSet::new();
        if listed <= FEW_SERVERS {
            let fitting = self.keys.iter().filter(|(name, _)| !name.is_empty() && fits_menu(name));
            of_few.extend(fitting.map(|(name, key)| (Reverse(key.len()), name.clone())));
        }
        let keys = if listed <= FEW_SERVERS { &of_few } else { &self.menus };
        let menus = keys.iter().take(MOST_MENUS).map(|(_, key)| (key.to_string(), menu(key)));
        menus.filter(|(_, menu)| !menu.is_empty()).collect()
    }
}
