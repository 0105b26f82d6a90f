//! Which rows meet a condition. The order says where to look, and `Condition::holds` decides.

use std::borrow::Cow;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use musterlist_api::{Comparable, Condition, Operator, Rank};

use super::{Chunk, Column, DistinctValue, Postings, RangeBitmaps, row_count, text};
use crate::bitset::{intersect, subtract, toggle};
use crate::needle::Needle;
use crate::row_list::count_before;

/// How far a `contains` has come through a column's values.
#[derive(Default)]
pub(crate) struct ContainsSearch {
    /// The rows whose values have matched.
    pub(crate) found: FixedBitSet,
    /// A position would not do, since values may come and go before the search goes on.
    last_read: Option<OwnedValue>,
}

struct OwnedValue {
    folded: String,
    number: Option<f64>,
    is_float: bool,
}

impl OwnedValue {
    fn of(Comparable { folded, number, is_float }: Comparable<'_>) -> Self {
        Self { folded: folded.to_owned(), number, is_float }
    }

    fn value(&self) -> Comparable<'_> {
        Comparable { folded: &self.folded, number: self.number, is_float: self.is_float }
    }
}

/// The most nanoseconds that searching some values takes, which have `bytes` of text in all. A short
/// one is read at once, and in a long one a host can choose bytes that take 4 ns each.
fn reading_cost(values: usize, bytes: usize) -> usize {
    values * 10 + bytes.saturating_sub(values * 32) * 4
}

impl Column {
    /// Keeps the rows whose value meets `condition`.
    pub(crate) fn retain_matching(&self, condition: &Condition, matches: &mut FixedBitSet) {
        let capacity = matches.len();
        match condition.operator() {
            Operator::Eq | Operator::In => {
                intersect(matches, &self.union(self.values_equal_to(condition), capacity));
            }
            Operator::Ne => {
                let operand = Comparable::new(condition.operand(), false).rank();
                let same =
                    self.values_of_rank(operand).filter(|(value, _)| !condition.holds(*value));
                intersect(matches, &self.present(capacity));
                subtract(matches, &self.union(same.map(|(_, distinct)| distinct), capacity));
            }
            Operator::Lt | Operator::Le => {
                intersect(matches, &self.rows_below(|value| condition.holds(value), capacity));
            }
            Operator::Gt | Operator::Ge => {
                // The bitmaps answer only "less than", so this is every number but the low ones.
                match self.range_bitmaps(capacity) {
                    Some(range_bitmaps) => intersect(matches, range_bitmaps.numeric()),
                    None => intersect(matches, &self.rows_below(|_| true, capacity)),
                }
                subtract(matches, &self.rows_below(|value| !condition.holds(value), capacity));
            }
            Operator::Contains => {
                let mut search = ContainsSearch::default();
                self.search(condition, &mut search, capacity, usize::MAX);
                intersect(matches, &search.found);
            }
        }
    }

    /// Goes on with a `contains` for about `budget` nanoseconds, and says whether it has ended.
    pub(crate) fn search(
        &self,
        condition: &Condition,
        search: &mut ContainsSearch,
        capacity: usize,
        budget: usize,
    ) -> bool {
        let needle = Needle::new(condition.operand());
        let first = search.last_read.as_ref().map_or(0, |last| self.chunk_after(last.value()));
        let found = &mut search.found;
        found.grow(capacity);
        let mut spent = 0;
        for (read, chunk) in self.chunks[first..].iter().enumerate() {
            if read % 8 == 0 {
                for ahead in self.chunks[first + read..].iter().take(8) {
                    ahead.prefetch_values();
                    ahead.prefetch_texts();
                }
            }
            chunk.search(&needle, |distinct, contains| match distinct.postings() {
                // This has no branch on `contains`, which may be unpredictable.
                Postings::Single(row_id) => {
                    found.as_mut_slice()[(row_id / usize::BITS) as usize] |=
                        usize::from(contains) << (row_id % usize::BITS);
                }
                Postings::List(_) if contains => self.add_rows_to(distinct, found),
                Postings::List(_) => {}
            });
            spent += reading_cost(chunk.distinct_values.len(), chunk.text_len());
            if spent >= budget {
                let last = chunk.value(chunk.distinct_values.len() - 1);
                search.last_read = Some(OwnedValue::of(last));
                return false;
            }
        }
        true
    }

    /// The first chunk that has a value greater than `value`, or the number of chunks.
    fn chunk_after(&self, value: Comparable<'_>) -> usize {
        if self.chunks.is_empty() {
            return 0;
        }
        let (at, found) = self.find(value);
        let next_index = found.map_or_else(|index| index, |index| index + 1);
        at + usize::from(next_index == self.chunks[at].distinct_values.len())
    }

    /// Roughly how many nanoseconds [`Column::retain_matching`] takes.
    pub(crate) fn cost(&self, condition: &Condition) -> usize {
        match condition.operator() {
            Operator::Eq | Operator::In => condition.equal_texts().len() * (300 + self.len / 128),
            Operator::Ne => self.len / 64,
            Operator::Contains => {
                reading_cost(self.distinct_count, self.text_len)
                    + (self.len / 128 * self.distinct_count).min(self.len)
            }
            _ if self.range_bitmaps.get().is_some() => self.len / 16,
            _ => self.len * 2,
        }
    }

    /// The rows that have a value.
    pub(crate) fn present(&self, capacity: usize) -> Cow<'_, FixedBitSet> {
        match &self.present.0 {
            Some(present) => Cow::Borrowed(present),
            None => {
                self.union(self.chunks.iter().flat_map(|c| &c.distinct_values).copied(), capacity)
            }
        }
    }

    /// The rows that have one of these texts, in a column of [`text`]s.
    pub(crate) fn rows_with_texts<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
        capacity: usize,
    ) -> Cow<'_, FixedBitSet> {
        self.union(texts.filter_map(|wanted| self.distinct_value(text(wanted))), capacity)
    }

    /// How many rows [`rows_with_texts`](Self::rows_with_texts) has, if no text is repeated.
    pub(crate) fn count_with_texts<'a>(&self, texts: impl Iterator<Item = &'a str>) -> usize {
        let found = texts.filter_map(|wanted| self.distinct_value(text(wanted)));
        found.map(|distinct| row_count(&self.posting_lists, distinct)).sum()
    }

    /// How many rows meet an `eq` or an `in`.
    pub(crate) fn count(&self, condition: &Condition) -> usize {
        self.values_equal_to(condition)
            .map(|distinct| row_count(&self.posting_lists, distinct))
            .sum()
    }

    fn values_equal_to(&self, condition: &Condition) -> impl Iterator<Item = DistinctValue> {
        let texts = condition.equal_texts().iter();
        let mut ranks: Vec<_> = texts.map(|text| Comparable::new(text, false).rank()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let near = ranks.into_iter().flat_map(|rank| self.values_of_rank(rank));
        near.filter(|(value, _)| condition.holds(*value)).map(|(_, distinct)| distinct)
    }

    /// The values of one rank: a text, or every way of writing a number.
    fn values_of_rank(
        &self,
        rank: Rank<&str>,
    ) -> impl Iterator<Item = (Comparable<'_>, DistinctValue)> {
        let values = self.values_from(self.seek(|value| value.rank() < rank));
        values.take_while(move |(value, _)| value.rank() == rank)
    }

    /// The rows with the lowest numbers, for as long as `low` holds.
    fn rows_below(&self, low: impl Fn(Comparable<'_>) -> bool, capacity: usize) -> FixedBitSet {
        let end = self.first_number(|number| !low(Comparable { number: Some(number), ..text("") }));
        let end = end.unwrap_or(f64::INFINITY);
        // The nearest bitmap has most rows right, and only the values between the two are read.
        let nearest = self.range_bitmaps(capacity).and_then(|bitmaps| bitmaps.nearest(end));
        let limit = nearest.map_or(f64::NEG_INFINITY, |bound| bound.limit);
        let mut found = self.rows_within(limit.min(end)..limit.max(end), capacity);
        if let Some(bound) = nearest {
            // Below `end` the bitmap lacks those rows, and above it they are too many.
            toggle(&mut found, &bound.below);
        }
        found
    }

    /// The least number that is `high`, as all greater ones must be too. Finding it reads no text.
    fn first_number(&self, high: impl Fn(f64) -> bool) -> Option<f64> {
        let before = |key: f64| !key.is_nan() && !high(key);
        let chunk = self.chunks.get(count_before(&self.chunks, |chunk| before(chunk.last_key)))?;
        let values = &chunk.distinct_values;
        let key = values[count_before(values, |distinct| before(distinct.number))].number;
        (!key.is_nan()).then_some(key)
    }

    /// The values and their lists lie far apart. Asking for them first lets them arrive together.
    fn rows_within(&self, numbers: Range<f64>, capacity: usize) -> FixedBitSet {
        let chunk_of = |number: f64| count_before(&self.chunks, |chunk| chunk.last_key < number);
        let chunks =
            self.chunks.iter().take(chunk_of(numbers.end) + 1).skip(chunk_of(numbers.start));
        chunks.clone().for_each(Chunk::prefetch_values);
        let (mut found, mut lists) = (FixedBitSet::with_capacity(capacity), Vec::new());
        for chunk in chunks {
            for distinct in chunk.distinct_values.iter().filter(|it| numbers.contains(&it.number)) {
                match distinct.postings() {
                    Postings::Single(row_id) => found.insert(row_id as usize),
                    Postings::List(number) => {
                        self.prefetch_list(number);
                        lists.push(number);
                    }
                }
            }
        }
        for number in lists {
            self.posting_lists[number as usize].add_rows_to(&mut found);
        }
        found
    }

    fn range_bitmaps(&self, capacity: usize) -> Option<&RangeBitmaps> {
        self.deserves_range_bitmaps(capacity).then(|| {
            &**self.range_bitmaps.get_or_init(|| Box::new(RangeBitmaps::new(self, capacity)))
        })
    }

    fn union(
        &self,
        distinct_values: impl Iterator<Item = DistinctValue>,
        capacity: usize,
    ) -> Cow<'_, FixedBitSet> {
        let mut distinct_values = distinct_values.peekable();
        let Some(first) = distinct_values.next() else { return Cow::default() };
        if let (Postings::List(number), None) = (first.postings(), distinct_values.peek())
            && let Some(bitset) = &self.posting_lists[number as usize].bitset.0
        {
            return Cow::Borrowed(bitset);
        }
        let mut found = FixedBitSet::with_capacity(capacity);
        self.add_rows_to(first, &mut found);
        distinct_values.for_each(|distinct| self.add_rows_to(distinct, &mut found));
        Cow::Owned(found)
    }
}
