//! The cluster's store in Valkey: connections, and the calls of `log.lua`.

use std::sync::LazyLock;
use std::time::Duration;

use musterlist_registry::Moment;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, FromRedisValue, IntoConnectionInfo, Script,
    TlsCertificates, cmd,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::fault::{Cause, Fault};
use super::log::{
    Append, Appended, Commit, Head, LAYOUT, Log, LogEntry, LogStore, Part, Position, Status,
};
use super::node::EDIT_TIMEOUT;
use super::replicator::TURN_TIMEOUT;
use super::{layout_1, safety};
use crate::catalog::{Catalog, CatalogVersion, Record};
use crate::secret::TokenHash;
use crate::settings::Settings;
use crate::start_error::StartError;
use crate::store::snapshot::SnapshotReader;

const STATE: &str = "{musterlist}:state";
const LOG: &str = "{musterlist}:log";
const CATALOG: &str = "{musterlist}:catalog";
const SNAPSHOT: &str = "{musterlist}:snapshot:";
const ENTRIES_A_READ: usize = 64;
const RECORDS_A_READ: usize = 512;

const SOURCE: &str = include_str!("log.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

pub(in crate::store) struct Valkey {
    client: Client,
    admin_token: TokenHash,
}

pub(in crate::store) struct ValkeyConnection {
    connection: MultiplexedConnection,
    admin_token: TokenHash,
}

impl Valkey {
    /// Refuses a Valkey that will not do. One that is merely away is waited for. Errors never quote
    /// `url`, which may hold a password.
    pub(in crate::store) async fn open(url: &str, settings: &Settings) -> Result<Self, StartError> {
        crate::tls::install_default_provider();
        let admin_token = TokenHash::of(settings.admin_token.as_deref().unwrap_or("").as_bytes());
        let valkey = Self { client: client(url, settings)?, admin_token };
        let checked = async { safety::check(&mut valkey.connect().await?.connection).await };
        match checked.await {
            Err(fault) if fault.cause != Cause::Unreachable => {
                Err(StartError::Valkey(valkey.address(), fault.to_string()))
            }
            _ => Ok(valkey),
        }
    }
}

fn client(url: &str, settings: &Settings) -> Result<Client, StartError> {
    let info = url.trim().into_connection_info().map_err(|_| StartError::ValkeyUrl)?;
    let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let protocol = info.redis_settings().clone().set_protocol(redis::ProtocolVersion::RESP2);
    let info = info.set_redis_settings(protocol);
    let Some(path) = &settings.valkey_ca_cert else {
        return Client::open(info).map_err(|_| StartError::ValkeyUrl);
    };
    let unusable = |cause: String| StartError::Data(path.clone(), cause);
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem).to_vec();
    if CertificateDer::from_pem_slice(&pem).is_err() {
        return Err(unusable("it holds no certificate in PEM form".into()));
    }
    let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem) };
    Client::build_with_tls(info, certificates).map_err(|error| unusable(error.to_string()))
}

impl LogStore for Valkey {
    type Connection = ValkeyConnection;

    /// Looks the name up afresh, since a failover may have moved it.
    async fn connect(&self) -> Result<ValkeyConnection, Fault> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TURN_TIMEOUT))
            .set_response_timeout(Some(TURN_TIMEOUT));
        let connected = async {
            let mut connection =
                self.client.get_multiplexed_async_connection_with_config(&config).await?;
            // Without a password, a command as long as the next is refused for its length instead.
            cmd("PING").exec_async(&mut connection).await?;
            Ok::<_, redis::RedisError>(connection)
        };
        let is_tls =
            matches!(self.client.get_connection_info().addr(), ConnectionAddr::TcpTls { .. });
        let mut connection = match connected.await {
            // A plain port takes our greeting for half a command, and waits for the rest.
            Err(error) if is_tls && error.is_timeout() => {
                let hint = "if that port has no TLS, the URL starts with redis://";
                return Err(Fault::new(Cause::Unreachable, format_args!("{error}; {hint}")));
            }
            other => other?,
        };
        cmd("SCRIPT").arg("LOAD").arg(SOURCE).exec_async(&mut connection).await?;
        Ok(ValkeyConnection { connection, admin_token: self.admin_token })
    }

    fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }
}

/// What the script answers: the fields of a [`Status`], and then the call's own result.
type Answer<T> =
    (Option<u32>, Option<u64>, Option<String>, u64, u64, u64, Option<u64>, u64, u64, T);
/// An entry's id, and then the names and values of its three fields.
type StreamEntry = (String, (String, String, String, u64, String, Vec<u8>));
type StreamRead = Option<Vec<(String, Vec<StreamEntry>)>>;

impl ValkeyConnection {
    async fn ask<T: FromRedisValue>(&mut self, call: &Cmd) -> Result<(Status, T), Fault> {
        split(call.query_async(&mut self.connection).await?)
    }

    async fn ask_whether(&mut self, call: &Cmd) -> Result<bool, Fault> {
        Ok(self.ask(call).await?.1)
    }

    /// The connection, for a command that may carry a whole catalog.
    fn patient(&self) -> MultiplexedConnection {
        let mut connection = self.connection.clone();
        connection.set_response_timeout(EDIT_TIMEOUT);
        connection
    }

    /// Tells a starting node if its admin token is not that of the one that started before it.
    async fn compare_admin_token(&mut self) -> Result<(), Fault> {
        let ours = json(&self.admin_token);
        let mut swap = redis::pipe();
        swap.hget(STATE, "admin").hset(STATE, "admin", &ours).ignore();
        let (last,): (Option<String>,) = swap.query_async(&mut self.connection).await?;
        if last.is_some_and(|last| last != ours) {
            tracing::warn!(
                "this node's MUSTERLIST_ADMIN_TOKEN is not that of the node before it: give every \
                 node the same one"
            );
        }
        Ok(())
    }
}

impl Log for ValkeyConnection {
    async fn check_setup(&mut self, is_starting: bool) -> Result<(), Fault> {
        if let Some(warning) = safety::check(&mut self.connection).await? {
            tracing::warn!("{warning}");
        }
        if is_starting {
            // It is only a courtesy, which a Valkey that is full or read-only refuses.
            _ = self.compare_admin_token().await;
        }
        Ok(())
    }

    async fn status(&mut self) -> Result<(Status, CatalogVersion), Fault> {
        let (status, version): (_, Option<String>) = self.ask(&call("status")).await?;
        let version = version.as_deref().map(serde_json::from_str).transpose();
        Ok((status, version.map_err(Fault::unreadable)?.unwrap_or_default()))
    }

    async fn append(
        &mut self,
        append: &Append<'_>,
        read_after: Option<Position>,
    ) -> Result<Appended, Fault> {
        let mut call = call("append");
        call.arg(append.epoch).arg(append.revision.to_string()).arg(append.not_after);
        call.arg(append.nonce).arg(append.is_optional).arg(append.batch);
        if let Some((version, records)) = append.edit {
            add_records(call.arg(version.revision.to_string()).arg(json(version)), records);
        }
        let (answer, read) = match read_after {
            Some(position) => {
                let mut both = redis::pipe();
                both.add_command(call).add_command(read_log(position));
                both.query_async(&mut self.connection).await?
            }
            None => (call.query_async(&mut self.patient()).await?, None),
        };
        let (status, is_made) = split(answer)?;
        Ok(Appended { status, is_made, entries: entries(read)? })
    }

    async fn read(&mut self, after: Position) -> Result<Vec<LogEntry>, Fault> {
        entries(read_log(after).query_async(&mut self.patient()).await?)
    }

    async fn make_durable(&mut self) -> Result<(), Fault> {
        safety::make_durable(&mut self.connection).await
    }

    async fn read_catalog(&mut self, cursor: u64) -> Result<(u64, Vec<Record>), Fault> {
        let mut scan = cmd("HSCAN");
        scan.arg(CATALOG).arg(cursor).arg("COUNT").arg(RECORDS_A_READ);
        let (cursor, fields): (u64, Vec<(String, String)>) =
            scan.query_async(&mut self.connection).await?;
        let record = |(key, json): (String, String)| {
            let (kind, app, id) = serde_json::from_str(&key).map_err(Fault::unreadable)?;
            Ok(Record { kind, app, id, json: Some(json) })
        };
        Ok((cursor, fields.into_iter().map(record).collect::<Result<_, Fault>>()?))
    }

    async fn open_draft(&mut self, id: u64) -> Result<bool, Fault> {
        self.ask_whether(call("open_draft").arg(id)).await
    }

    async fn write_draft(&mut self, id: u64, number: u64, part: Part<'_>) -> Result<bool, Fault> {
        let mut call = call("write_draft");
        call.arg(id).arg(number);
        match part {
            Part::Chunk(chunk) => _ = call.arg("chunk").arg(chunk),
            Part::Records(records) => add_records(call.arg("records"), records),
        }
        self.ask_whether(&call).await
    }

    async fn commit_draft(&mut self, id: u64, parts: u64, commit: &Commit) -> Result<bool, Fault> {
        let mut call;
        match commit {
            Commit::Snapshot(Head { epoch, position }) => {
                call = self::call("commit_snapshot");
                call.arg(id).arg(parts).arg(epoch).arg(position.time.0);
            }
            Commit::Epoch { head, version, replaces: (old_epoch, old_revision) } => {
                call = self::call("commit_epoch");
                let old_epoch = old_epoch.map(|epoch| epoch.to_string()).unwrap_or_default();
                call.arg(id).arg(parts).arg(old_epoch).arg(old_revision.to_string());
                call.arg(LAYOUT).arg(head.epoch).arg(head.position.to_string());
                call.arg(head.position.time.0).arg(version.revision.to_string()).arg(json(version));
            }
        }
        self.ask_whether(&call).await
    }

    async fn read_chunk(&mut self, id: u64, number: u64) -> Result<Option<Vec<u8>>, Fault> {
        let mut index = cmd("LINDEX");
        Ok(index
            .arg(format!("{SNAPSHOT}{id}"))
            .arg(number)
            .query_async(&mut self.connection)
            .await?)
    }

    async fn discard_snapshot(&mut self, id: u64) -> Result<(), Fault> {
        self.ask_whether(call("discard_snapshot").arg(id)).await.map(drop)
    }

    async fn lock_out_layout_1(&mut self, version: &CatalogVersion) -> Result<(), Fault> {
        let mut call = call("lock_out_layout_1");
        call.arg(LAYOUT).arg(version.revision.to_string()).arg(json(version));
        self.ask_whether(&call).await.map(drop)
    }

    async fn read_layout_1(
        &mut self,
        catalog: &Catalog,
        now: Moment,
        life: Duration,
    ) -> Result<SnapshotReader, Fault> {
        layout_1::read(&mut self.connection, catalog, now, life).await
    }

    async fn delete_layout_1(&mut self) -> Result<(), Fault> {
        layout_1::delete(&mut self.connection).await
    }
}

/// The start of a call of the script.
fn call(name: &str) -> Cmd {
    let mut call = cmd("EVALSHA");
    call.arg(SCRIPT.get_hash()).arg(1).arg(STATE).arg(name);
    call
}

fn add_records(call: &mut Cmd, records: &[Record]) {
    for Record { kind, app, id, json: value } in records {
        call.arg(json(&(kind, app, id))).arg(value.as_deref().unwrap_or_default());
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("no key here is anything but a string or a number")
}

fn split<T>(answer: Answer<T>) -> Result<(Status, T), Fault> {
    let (
        layout,
        epoch,
        last,
        clock,
        date,
        silence,
        snapshot,
        snapshot_bytes,
        backlog_bytes,
        result,
    ) = answer;
    let head = match epoch.zip(last) {
        Some((epoch, last)) => Some(Head { epoch, position: position(&last)? }),
        None => None,
    };
    let (clock, silence) = (Moment(clock), Duration::from_micros(silence));
    let status =
        Status { layout, head, clock, date, silence, snapshot, snapshot_bytes, backlog_bytes };
    Ok((status, result))
}

fn position(id: &str) -> Result<Position, Fault> {
    id.parse().map_err(Fault::unreadable)
}

fn read_log(after: Position) -> Cmd {
    let mut read = cmd("XREAD");
    read.arg("COUNT").arg(ENTRIES_A_READ).arg("STREAMS").arg(LOG).arg(after.to_string());
    read
}

fn entries(read: StreamRead) -> Result<Vec<LogEntry>, Fault> {
    let entries = read.into_iter().flatten().flat_map(|(_, entries)| entries);
    let entry = |(id, (_, previous, _, silence, _, batch)): StreamEntry| {
        let silence = Duration::from_micros(silence);
        Ok(LogEntry { position: position(&id)?, previous: position(&previous)?, silence, batch })
    };
    entries.map(entry).collect()
}
