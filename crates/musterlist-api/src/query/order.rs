//! What each order means.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::str::FromStr;

use super::{Comparable, Query, meta_of};
use crate::{Folded, Invalid, Row, loose_form, name_order};

/// What rows are ordered by. The last tie-break is always the id, ascending.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SortField {
    /// The player count.
    Players,
    /// The name, by [`name_order`].
    Name,
    /// The time of the last heartbeat.
    UpdatedAt,
    /// A meta value, by [`Rank`]. Servers without one come last both ways.
    Meta(String),
    /// Milliseconds, then most players. Unmeasured servers come last both ways.
    Latency,
    /// The id, by bytes.
    ServerId,
}

/// A field and a direction: `name` or `-name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// What to order by.
    pub field: SortField,
    /// Whether the greatest comes first.
    pub descending: bool,
}

impl Sort {
    pub(super) const DEFAULT: Self = Self::descending(SortField::Players);

    /// The least first.
    pub const fn ascending(field: SortField) -> Self {
        Self { field, descending: false }
    }

    /// The greatest first.
    pub const fn descending(field: SortField) -> Self {
        Self { field, descending: true }
    }
}

impl Default for Sort {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl FromStr for Sort {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.strip_prefix('-').unwrap_or(text);
        let field = match (name, name.strip_prefix("meta.")) {
            ("players", _) => SortField::Players,
            ("name", _) => SortField::Name,
            ("updatedAt", _) => SortField::UpdatedAt,
            ("latency", _) => SortField::Latency,
            ("serverId", _) => SortField::ServerId,
            (_, Some(key)) if !key.is_empty() => SortField::Meta(key.to_owned()),
            _ => {
                let rule = "must be players, name, updatedAt, latency, serverId or meta.KEY, \
                            with - in front to descend";
                return Err(Invalid::new("sort", rule));
            }
        };
        Ok(Self { field, descending: name.len() < text.len() })
    }
}

impl fmt::Display for Sort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.descending { "-" } else { "" })?;
        match &self.field {
            SortField::Players => out.write_str("players"),
            SortField::Name => out.write_str("name"),
            SortField::UpdatedAt => out.write_str("updatedAt"),
            SortField::Meta(key) => write!(out, "meta.{key}"),
            SortField::Latency => out.write_str("latency"),
            SortField::ServerId => out.write_str("serverId"),
        }
    }
}

/// A value's place in ascending order: numbers by value, then folded texts by code point.
#[derive(Clone, Copy, Debug)]
pub enum Rank<Text> {
    /// A finite number other than `-0`.
    Number(f64),
    /// Any other value.
    Text(Text),
}

impl<'a> Comparable<'a> {
    /// This value's place in `sort=meta.KEY`.
    pub fn rank(self) -> Rank<&'a str> {
        self.number.map_or(Rank::Text(self.folded), Rank::Number)
    }
}

impl<Text: Ord> Ord for Rank<Text> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(ours), Self::Number(theirs)) => ours.total_cmp(theirs),
            (Self::Number(_), Self::Text(_)) => Ordering::Less,
            (Self::Text(_), Self::Number(_)) => Ordering::Greater,
            (Self::Text(ours), Self::Text(theirs)) => ours.cmp(theirs),
        }
    }
}

impl<Text: Ord> PartialOrd for Rank<Text> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<Text: Ord> PartialEq for Rank<Text> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<Text: Ord> Eq for Rank<Text> {}

/// A row's place in one query's order: rows are listed by ascending key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    directed_rank: DirectedRank,
    players: Reverse<u32>,
    id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DirectedRank {
    Ascending(Rank<String>),
    Descending(Reverse<Rank<String>>),
    Last,
}

impl Query {
    /// Where `row` stands, given what a row does not say: how far away it is (for a listed row,
    /// [`Query::latency_of`]) and when it last reported, in any unit that stays below 2⁵³.
    pub fn sort_key(&self, row: &Row, latency_ms: Option<u32>, updated_at: u64) -> SortKey {
        let order = self.order();
        let rank = match &order.field {
            SortField::Players => Some(Rank::Number(row.players.into())),
            SortField::Name => Some(Rank::Text(name_order(&loose_form(&row.name)))),
            SortField::UpdatedAt => Some(Rank::Number(updated_at as f64)),
            SortField::Latency => latency_ms.map(|ms| Rank::Number(ms.into())),
            SortField::ServerId => Some(Rank::Text(row.server_id.clone())),
            SortField::Meta(key) => meta_of(row, key).map(|value| {
                match Comparable::new(&Folded::new(value.text()), value.is_float()).rank() {
                    Rank::Number(number) => Rank::Number(number),
                    Rank::Text(text) => Rank::Text(text.to_owned()),
                }
            }),
        };
        let directed_rank = match rank {
            Some(rank) if order.descending => DirectedRank::Descending(Reverse(rank)),
            Some(rank) => DirectedRank::Ascending(rank),
            None => DirectedRank::Last,
        };
        let players = if order.field == SortField::Latency { row.players } else { 0 };
        SortKey { directed_rank, players: Reverse(players), id: row.server_id.clone() }
    }
}
