//! A column's rows in the order of their values, and then of their server ids.

use super::{Column, DistinctValue, Postings};
use crate::pager::{Filter, Pager, directed, passes};
use crate::row_list::IdOrder;

/// How many values ahead of a scan their lists are asked for.
const LOOKAHEAD: usize = 8;

impl Column {
    /// Offers the rows that pass `filter` until the page is full.
    pub(crate) fn scan(
        &self,
        descending: bool,
        filter: Filter<'_>,
        id_order: &IdOrder,
        pager: &mut Pager,
    ) {
        let skipped = if filter.is_none() { self.skip_chunks(descending, pager) } else { 0 };
        let chunks = directed(&self.chunks, descending).skip(skipped);
        let mut distinct_values =
            chunks.flat_map(|chunk| directed(&chunk.distinct_values, descending)).peekable();
        let mut ahead = distinct_values.clone().skip(LOOKAHEAD);
        while let Some(&distinct) = distinct_values.next() {
            if pager.is_full() {
                return;
            }
            if let Some(Postings::List(number)) = ahead.next().map(|ahead| ahead.postings()) {
                self.prefetch_list(number);
            }
            let ties = |next: &&DistinctValue| next.number == distinct.number;
            if distinct_values.peek().is_some_and(ties) {
                // One number is written in several ways, whose rows interleave by server id.
                let mut tied = Vec::new();
                let others = std::iter::from_fn(|| distinct_values.next_if(ties).copied());
                for distinct in std::iter::once(distinct).chain(others) {
                    let passing = |row_id: &u32| passes(filter, *row_id);
                    match distinct.postings() {
                        Postings::Single(row_id) if passing(&row_id) => tied.push(row_id),
                        Postings::Single(_) => {}
                        Postings::List(number) => {
                            let row_ids = self.posting_lists[number as usize].row_ids.iter();
                            tied.extend(row_ids.filter(passing).take(pager.wanted()));
                        }
                    }
                }
                pager.offer_sorted(tied, |_| (), id_order);
                continue;
            }
            match distinct.postings() {
                Postings::Single(row_id) if passes(filter, row_id) => pager.offer(row_id),
                Postings::Single(_) => {}
                Postings::List(number) => {
                    pager.offer_list(&self.posting_lists[number as usize].row_ids, filter, false);
                }
            }
        }
    }

    /// Skips whole chunks, but never into the middle of a tie, and says how many.
    fn skip_chunks(&self, descending: bool, pager: &mut Pager) -> usize {
        let chunks = directed(&self.chunks, descending);
        let mut count = 0;
        let mut rows = 0;
        for chunk in chunks.clone() {
            rows += chunk.row_count;
            if rows > pager.skip {
                break;
            }
            count += 1;
        }
        let splits_tie = |count: usize| {
            let (lower, upper) =
                self.chunks.split_at(if descending { self.chunks.len() - count } else { count });
            let below = lower.last().and_then(|chunk| chunk.distinct_values.last());
            below
                .zip(upper.first())
                .is_some_and(|(low, high)| low.number == high.distinct_values[0].number)
        };
        while splits_tie(count) {
            count -= 1;
        }
        pager.skip -= chunks.take(count).map(|chunk| chunk.row_count).sum::<usize>();
        count
    }
}
