//! A column's facet: its commonest values with their counts, which a game offers as a filter.

use std::cmp::Reverse;

use musterlist_api::ValueCount;

use super::{Column, Postings};
use crate::row_list::Position;

const MOST_VALUES: usize = 32;
const LONGEST_TEXT: usize = 64;

/// Whether a key or a value is short enough for a facet.
pub(crate) fn fits_facet(text: &str) -> bool {
    text.len() <= LONGEST_TEXT || text.chars().nth(LONGEST_TEXT).is_none()
}

impl Column {
    /// Whether two servers share a value that fits a facet.
    pub(crate) fn has_facet(&self) -> bool {
        self.spelled_lists > 0
    }

    /// The commonest values, commonest first. Those that only one row has are there if the facet
    /// has room for all. `spell` reads a row's value as it was sent, and `amend` may correct the
    /// counts before they are sorted.
    pub(crate) fn facet(
        &self,
        spell: impl Fn(u32) -> Option<String>,
        amend: impl Fn(&mut Vec<ValueCount>),
    ) -> Vec<ValueCount> {
        let facet = self.facet.get_or_init(|| {
            let posting_lists = self.posting_lists.iter();
            let mut shared: Vec<_> = posting_lists
                .filter_map(|list| Some((Reverse(list.row_ids.len()), list.spelling.as_deref()?)))
                .collect();
            if shared.len() > MOST_VALUES {
                shared.select_nth_unstable(MOST_VALUES);
                shared.truncate(MOST_VALUES);
            }
            let mut facet: Vec<_> = shared
                .into_iter()
                .map(|(count, value)| ValueCount { value: value.into(), servers: count.0 as u32 })
                .collect();
            if self.distinct_count <= MOST_VALUES {
                facet.extend(self.values_from(Position::START).filter_map(|(_, distinct)| {
                    let Postings::Single(row_id) = distinct.postings() else { return None };
                    Some(ValueCount { value: spell(row_id)?, servers: 1 })
                }));
            }
            amend(&mut facet);
            facet.sort_unstable_by(|a, b| (b.servers, &a.value).cmp(&(a.servers, &b.value)));
            facet.into()
        });
        facet.to_vec()
    }
}
