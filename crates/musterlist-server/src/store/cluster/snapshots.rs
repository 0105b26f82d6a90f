//! Puts a replica into the store as a snapshot, and takes one out, a chunk at a time. No call is
//! long, so the store goes on serving the other nodes however large the catalog and the fleet are.

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::coop;

use super::fault::Fault;
use super::log::{Commit, Head, Log, Part, Position};
use super::replica::{Replica, apply_records, damaged};
use crate::catalog::{Catalog, CatalogVersion, Record};
use crate::store::live::{LiveCatalog, Published};
use crate::store::snapshot::{SnapshotReader, SnapshotWriter, push_line};

const RECORDS_A_CHUNK: usize = 512;

/// The first chunk. Chunks of the catalog's records follow it, and then those of the registries.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    rules_version: u32,
    epoch: u64,
    position: Position,
    catalog_version: CatalogVersion,
}

/// The part of a header that every version of musterlist can read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyHeader {
    rules_version: u32,
}

/// The chunk after the catalog's last, and the one after the registries' last.
const END_OF_SECTION: &[u8] = b"\n";

/// A snapshot that has been begun in the registries, and whose draft is open in the store.
pub(super) struct Upload {
    draft: Draft,
    header: Header,
    catalog: Catalog,
    writer: SnapshotWriter,
    /// A registry has only one snapshot open at a time, so a node has only one upload.
    _turn: OwnedSemaphorePermit,
}

struct Draft {
    id: u64,
    parts: u64,
}

impl Upload {
    /// `live` must stand at `head`, and no command may be applied until this returns.
    pub(super) async fn begin(
        id: u64,
        live: &LiveCatalog,
        head: Head,
        rules_version: u32,
        turn: OwnedSemaphorePermit,
    ) -> Self {
        let Head { epoch, position } = head;
        Self {
            draft: Draft { id, parts: 0 },
            header: Header {
                rules_version,
                epoch,
                position,
                catalog_version: live.version.clone(),
            },
            catalog: live.catalog.clone(),
            writer: SnapshotWriter::begin(live.apps().cloned().collect()).await,
            _turn: turn,
        }
    }

    /// Where the snapshot stands.
    pub(super) fn head(&self) -> Head {
        Head { epoch: self.header.epoch, position: self.header.position }
    }

    /// Writes all of it and commits it. It fails as `Behind` if another node has come between.
    pub(super) async fn finish(mut self, log: &mut impl Log, commit: &Commit) -> Result<(), Fault> {
        let written = self.write(log, commit).await;
        self.abandon().await;
        written
    }

    pub(super) async fn abandon(self) {
        self.writer.abandon().await;
    }

    async fn write(&mut self, log: &mut impl Log, commit: &Commit) -> Result<(), Fault> {
        let draft = &mut self.draft;
        let mut header = Vec::new();
        push_line(&mut header, &self.header);
        draft.write(log, Part::Chunk(&header)).await?;

        let mut records = self.catalog.as_changes().map(|change| change.to_record()).peekable();
        while records.peek().is_some() {
            let records: Vec<Record> = records.by_ref().take(RECORDS_A_CHUNK).collect();
            let mut chunk = Vec::new();
            push_line(&mut chunk, &records);
            draft.write(log, Part::Chunk(&chunk)).await?;
            if let Commit::Epoch { .. } = commit {
                draft.write(log, Part::Records(&records)).await?;
            }
        }
        draft.write(log, Part::Chunk(END_OF_SECTION)).await?;

        while let Some(lines) = self.writer.next_chunk().await.map_err(Fault::behind)? {
            draft.write(log, Part::Chunk(&lines)).await?;
        }
        draft.write(log, Part::Chunk(END_OF_SECTION)).await?;
        overtaken_unless(log.commit_draft(draft.id, draft.parts, commit).await?)
    }
}

impl Draft {
    async fn write(&mut self, log: &mut impl Log, part: Part<'_>) -> Result<(), Fault> {
        overtaken_unless(log.write_draft(self.id, self.parts, part).await?)?;
        self.parts += 1;
        Ok(())
    }
}

fn overtaken_unless(is_made: bool) -> Result<(), Fault> {
    if is_made { Ok(()) } else { Err(Fault::behind("another node's write came first")) }
}

/// The replica that the snapshot `id` holds. It fails as `Behind` if that is damaged or has gone.
pub(super) async fn download(
    log: &mut impl Log,
    id: u64,
    newest_rules_version: u32,
    published: &Published,
) -> Result<Replica, Fault> {
    let mut chunks = Chunks { id, next: 0 };
    let header = chunks.next_in_section(log).await?.unwrap_or_default();
    let AnyHeader { rules_version } = serde_json::from_slice(&header).map_err(damaged)?;
    if rules_version > newest_rules_version {
        return Err(Fault::outdated("rules of version", rules_version, newest_rules_version));
    }
    let header: Header = serde_json::from_slice(&header).map_err(damaged)?;

    let mut catalog = Catalog::default();
    while let Some(chunk) = chunks.next_in_section(log).await? {
        let records: Vec<Record> = serde_json::from_slice(&chunk).map_err(damaged)?;
        apply_records(&mut catalog, records).await?;
    }
    let mut reader = SnapshotReader::default();
    while let Some(chunk) = chunks.next_in_section(log).await? {
        for line in str::from_utf8(&chunk).map_err(damaged)?.lines() {
            reader.read(serde_json::from_str(line).map_err(damaged)?, &catalog);
            coop::consume_budget().await;
        }
    }
    let live = reader.finish(catalog, header.catalog_version, published).await;
    let head = Head { epoch: header.epoch, position: header.position };
    Ok(Replica::new(live, head, rules_version, newest_rules_version).await)
}

struct Chunks {
    id: u64,
    next: u64,
}

impl Chunks {
    async fn next_in_section(&mut self, log: &mut impl Log) -> Result<Option<Vec<u8>>, Fault> {
        let chunk = log.read_chunk(self.id, self.next).await?;
        let chunk = chunk.ok_or_else(|| Fault::behind("the snapshot has gone"))?;
        self.next += 1;
        Ok((chunk != END_OF_SECTION).then_some(chunk))
    }
}
