//! One app's live servers, and exact answers to queries on them. No I/O and no clock.
//!
//! Each heartbeat updates the index in place, so no answer is ever stale.
//!
//! Every server is a row with a small integer for an id. Listed and hidden rows lie in two
//! partitions, each with a column for every field that a query can filter or sort by. A query turns
//! its filters into one bitset of row ids, and then scans a column in order until its page is full.
//!
//! ```
//! use musterlist_api::{Heartbeat, Query};
//! use musterlist_index::{Index, Scope};
//!
//! let body = br#"{"name":"Attic","port":7777,"players":3,"maxPlayers":8}"#;
//! let mut index = Index::default();
//! index.put(&Heartbeat::parse(body)?.into_row("203.0.113.9".parse()?), true, 0);
//!
//! let found = index.select(&Query::new().search("ATT").has_slots(true), Scope::Listed);
//! assert_eq!(found.total, 1);
//! assert_eq!(index.server_id(found.row_ids[0]), "203.0.113.9:7777");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod addresses;
mod bitset;
mod column;
mod common_words;
mod free_slots;
mod index;
mod marks;
mod meta_columns;
mod names;
mod needle;
mod pager;
mod partition;
mod prefetch;
mod row_list;
mod row_store;
mod seating_order;
mod select;
mod slow_query;
mod tags;
mod texts;
mod unindexed;

pub use index::{Counts, Index, Scope};
pub use pager::{RowId, Selection};
pub use prefetch::prefetch;
pub use row_store::RenderedRow;
pub use slow_query::SlowQuery;
