//! What a cluster needs from the store that its nodes share: an ordered log, the catalog as a
//! compare-and-set value, and room for snapshots. The store reads none of what it is given.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::time::Duration;

use musterlist_registry::Moment;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use crate::catalog::{Catalog, CatalogVersion, Record, Revision};
use crate::store::snapshot::SnapshotReader;

/// Names the keys and fields that the store has, and changes only when those do.
pub(super) const LAYOUT: u32 = 2;
/// Nodes call `append` ten times a second, so a longer silence is an outage or a change of the date. The
/// cluster's clock stands still through it.
pub(super) const OUTAGE: Duration = Duration::from_secs(3);

/// Where a node gets its connections.
pub(in crate::store) trait LogStore {
    type Connection: Log;

    async fn connect(&self) -> Result<Self::Connection, Fault>;

    /// For the node's own log. It has no password.
    fn address(&self) -> String;
}

/// One connection. Each call is atomic. The store may lose its newest changes, as in a failover,
/// or all of them, but it never loses one and keeps a later one.
pub(in crate::store) trait Log {
    /// Fails, naming the setting, if the store would lose data. It may also log warnings.
    async fn check_setup(&mut self, is_starting: bool) -> Result<(), Fault>;

    /// Changes nothing, so it works on a store that is full or read-only.
    async fn status(&mut self) -> Result<(Status, CatalogVersion), Fault>;

    /// Appends one entry if its conditions hold, and then reads the log after `read_after`.
    async fn append(
        &mut self,
        append: &Append<'_>,
        read_after: Option<Position>,
    ) -> Result<Appended, Fault>;

    /// The next few entries after a position.
    async fn read(&mut self, after: Position) -> Result<Vec<LogEntry>, Fault>;

    /// Waits until what this connection has appended would outlast a crash or a failover.
    async fn make_durable(&mut self) -> Result<(), Fault>;

    /// Some of the catalog's records, and the cursor of the next ones, which is 0 at both ends.
    async fn read_catalog(&mut self, cursor: u64) -> Result<(u64, Vec<Record>), Fault>;

    /// Takes the sole right to write a snapshot, unless another node is using it. It also frees the
    /// snapshot before the current one, and the log behind the current one.
    async fn open_draft(&mut self, id: u64) -> Result<bool, Fault>;

    /// Adds to the draft, unless it has been taken over or lacks one of the parts before `number`.
    async fn write_draft(&mut self, id: u64, number: u64, part: Part<'_>) -> Result<bool, Fault>;

    /// Makes a draft of so many parts the current snapshot, if the conditions of `commit` hold.
    async fn commit_draft(&mut self, id: u64, parts: u64, commit: &Commit) -> Result<bool, Fault>;

    /// A chunk of a snapshot, or `None` past its end or once it has been freed.
    async fn read_chunk(&mut self, id: u64, number: u64) -> Result<Option<Vec<u8>>, Fault>;

    /// Drops the current snapshot if it is this one, so that a node that is in step writes another.
    async fn discard_snapshot(&mut self, id: u64) -> Result<(), Fault>;

    /// Makes every call of a node of layout 1 fail, and gives its catalog a `version`.
    async fn lock_out_layout_1(&mut self, version: &CatalogVersion) -> Result<(), Fault>;

    /// The live servers that layout 1 keeps, if its keys are still there. The cluster's clock shows
    /// `now`, and `life` is what the nodes gave their servers.
    async fn read_layout_1(
        &mut self,
        catalog: &Catalog,
        now: Moment,
        life: Duration,
    ) -> Result<SnapshotReader, Fault>;

    /// Deletes the keys that only layout 1 has.
    async fn delete_layout_1(&mut self) -> Result<(), Fault>;
}

/// Names an entry of the log. The time is the cluster's, and rises from each entry to the next. The
/// nonce is random, so that a promoted replica cannot give a lost entry's name to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::store) struct Position {
    pub(super) time: Moment,
    pub(super) nonce: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.time.0, self.nonce)
    }
}

impl FromStr for Position {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        let (time, nonce) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { time: Moment(time.parse()?), nonce: nonce.parse()? })
    }
}

#[derive(Clone, Debug)]
pub(in crate::store) struct LogEntry {
    pub(super) position: Position,
    /// That of the entry before it, so that a gap shows.
    pub(super) previous: Position,
    /// For how long nobody had called `append`.
    pub(super) silence: Duration,
    pub(super) batch: Vec<u8>,
}

/// Where the store stood at the end of a call.
#[derive(Clone, Debug)]
pub(in crate::store) struct Status {
    /// `None` in an empty store.
    pub(super) layout: Option<u32>,
    /// The log's epoch and its last position, once a node has begun one.
    pub(super) head: Option<Head>,
    /// The cluster's time.
    pub(super) clock: Moment,
    /// The store's own date, in microseconds since 1970.
    pub(super) date: u64,
    /// For how long nobody has called `append`.
    pub(super) silence: Duration,
    /// The id of the current snapshot.
    pub(super) snapshot: Option<u64>,
    pub(super) snapshot_bytes: u64,
    /// About how many bytes have been appended since a snapshot was last begun.
    pub(super) backlog_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) struct Head {
    /// A random number that is new whenever a log is begun from a snapshot alone.
    pub(super) epoch: u64,
    pub(super) position: Position,
}

impl Head {
    /// Where a new epoch stands before its first entry.
    pub(super) fn start(epoch: u64, time: Moment) -> Self {
        Self { epoch, position: Position { time, nonce: epoch } }
    }

    pub(super) fn is_start(self) -> bool {
        self.position.nonce == self.epoch
    }
}

/// An entry, and the conditions on which it is appended.
pub(in crate::store) struct Append<'a> {
    pub(super) epoch: u64,
    /// The catalog's revision, so that nothing is appended that an older catalog has allowed.
    pub(super) revision: Revision,
    /// The store's date by which the entry must arrive. A write that was reported as failed can
    /// then never be made later, and undo one that was acknowledged.
    pub(super) not_after: u64,
    pub(super) nonce: u64,
    /// If so, the call only moves the clock, unless it is the first after an outage.
    pub(super) is_optional: bool,
    pub(super) batch: &'a [u8],
    /// The catalog's next version and its changed records, which are stored with the entry.
    pub(super) edit: Option<(&'a CatalogVersion, &'a [Record])>,
}

pub(in crate::store) struct Appended {
    pub(super) status: Status,
    /// Whether the conditions held. An entry that is not optional is then at the status's head.
    pub(super) is_made: bool,
    pub(super) entries: Vec<LogEntry>,
}

/// A piece of a draft.
#[derive(Clone, Copy)]
pub(in crate::store) enum Part<'a> {
    /// The snapshot's next chunk.
    Chunk(&'a [u8]),
    /// Records of the catalog that a new epoch brings with it.
    Records(&'a [Record]),
}

/// What a finished draft becomes.
pub(in crate::store) enum Commit {
    /// The snapshot at this position of the running log, if that is still of this epoch.
    Snapshot(Head),
    /// The start of a new log, whose catalog is the draft's records. The store must still have the
    /// epoch and the revision that the node has judged it by.
    Epoch { head: Head, version: CatalogVersion, replaces: (Option<u64>, Revision) },
}
