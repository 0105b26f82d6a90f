//! Which rows have each tag. Only operators make tags, so there are few.

use std::collections::HashMap;

use fixedbitset::FixedBitSet;

use crate::bitset::set_row;

#[derive(Default)]
pub(crate) struct Tags(HashMap<String, TaggedRows>);

#[derive(Default)]
struct TaggedRows {
    rows: FixedBitSet,
    count: usize,
}

impl Tags {
    /// Follows a change of one row's tags.
    pub(crate) fn change(&mut self, row_id: u32, old: &[String], new: &[String]) {
        for tag in old.iter().filter(|tag| !new.contains(tag)) {
            let Some(tagged) = self.0.get_mut(tag) else { continue };
            tagged.rows.remove(row_id as usize);
            tagged.count -= 1;
            if tagged.count == 0 {
                self.0.remove(tag);
            }
        }
        for tag in new.iter().filter(|tag| !old.contains(tag)) {
            let tagged = self.0.entry(tag.clone()).or_default();
            set_row(&mut tagged.rows, row_id, true);
            tagged.count += 1;
        }
    }

    pub(crate) fn retain_having(&self, tag: &str, rows: &mut FixedBitSet) {
        match self.0.get(tag) {
            Some(tagged) => rows.intersect_with(&tagged.rows),
            None => rows.clear(),
        }
    }
}
