//! A column's commonest values, for a filter menu.

use std::cmp::Reverse;

use musterlist_api::ValueCount;

use super::{Column, Holders};

const MOST_VALUES: usize = 32;
const LONGEST_TEXT: usize = 64;

/// Whether a key or a value is short enough for a menu.
pub(crate) fn fits_menu(text: &str) -> bool {
    text.len() <= LONGEST_TEXT || text.chars().nth(LONGEST_TEXT).is_none()
}

impl Column {
    /// Whether two servers share a value that fits a menu.
    pub(crate) fn has_menu(&self) -> bool {
        self.spelled > 0
    }

    /// The commonest values, commonest first. Those that only one server has are there if the menu
    /// has room for all. `spell` reads a slot's value, and `amend` has the last word on counts.
    pub(crate) fn menu(
        &self,
        spell: impl Fn(u32) -> Option<String>,
        amend: impl Fn(&mut Vec<ValueCount>),
    ) -> Vec<ValueCount> {
        let menu = self.menu.get_or_init(|| {
            let groups = self.groups.iter();
            let mut shared: Vec<_> = groups
                .filter_map(|group| Some((Reverse(group.slots.len()), group.spelling.as_deref()?)))
                .collect();
            if shared.len() > MOST_VALUES {
                shared.select_nth_unstable(MOST_VALUES);
                shared.truncate(MOST_VALUES);
            }
            let mut menu: Vec<_> = shared
                .into_iter()
                .map(|(count, value)| ValueCount { value: value.into(), servers: count.0 as u32 })
                .collect();
            if self.distinct <= MOST_VALUES {
                menu.extend(self.values_from((0, 0)).filter_map(|(_, entry)| {
                    let Holders::One(slot) = entry.holders() else { return None };
                    Some(ValueCount { value: spell(slot)?, servers: 1 })
                }));
            }
            amend(&mut menu);
            menu.sort_unstable_by(|a, b| (b.servers, &a.value).cmp(&(a.servers, &b.value)));
            menu.into()
        });
        menu.to_vec()
    }
}
