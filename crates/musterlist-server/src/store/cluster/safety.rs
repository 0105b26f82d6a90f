//! Whether Valkey keeps what it is given.
//!
//! Managed services and ACLs hide the commands that tell. A node then goes without that knowledge,
//! and never takes a hidden command for a failure of the change that it has just made.

use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, InfoDict, cmd};

use super::fault::{Cause, Fault};

const OLDEST_VERSION: u32 = 7;
const REPLICA_TIMEOUT: Duration = Duration::from_secs(4);
/// With `appendfsync everysec`, the disk may take two seconds.
const DISK_TIMEOUT: Duration = Duration::from_millis(2500);
/// One wait, which has to end before the connection's own timeout.
const WAIT_MILLISECONDS: u32 = 500;

/// Fails, naming the setting, if this Valkey would lose our data. It may give a warning.
pub(super) async fn check(
    connection: &mut MultiplexedConnection,
) -> Result<Option<&'static str>, Fault> {
    let Some(info) = if_allowed::<InfoDict>(&cmd("INFO"), connection).await? else {
        return Ok(Some(
            "Valkey refuses INFO, so this node cannot tell whether it keeps its data, and does not \
             wait for its replicas: allow INFO",
        ));
    };
    let text = |key| info.get::<String>(key).unwrap_or_default();
    let refuse = |why: &str| Err(Fault::new(Cause::Unsafe, why));
    let (version, policy) = (text("redis_version"), text("maxmemory_policy"));
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major < OLDEST_VERSION) {
        return refuse(&format!("it is version {version}: use Valkey, or Redis 7 or later"));
    }
    if text("cluster_enabled") == "1" {
        return refuse("it is sharded: set cluster-enabled no, and use one primary");
    }
    // The volatile policies take only keys with a time to live, and ours have none.
    if policy.starts_with("allkeys") {
        return refuse(&format!(
            "maxmemory-policy {policy} would evict apps and tokens: set maxmemory-policy noeviction"
        ));
    }
    if text("aof_enabled") == "1" {
        return Ok(None);
    }
    if setting("save", connection).await?.is_some_and(|points| points.is_empty()) {
        return refuse(
            "with appendonly no and save \"\" it keeps nothing on disk, so a restart would lose \
             apps and tokens: set appendonly yes",
        );
    }
    Ok(Some(
        "Valkey has appendonly off, so if it and every node stop at once, changes since its last \
         snapshot are lost: set appendonly yes",
    ))
}

/// Waits until this connection's writes are on every replica and on the disk, as far as Valkey
/// lets us know.
pub(super) async fn make_durable(connection: &mut MultiplexedConnection) -> Result<(), Fault> {
    let info = if_allowed::<InfoDict>(&cmd("INFO"), connection).await?;
    if let Some(info) = &info {
        wait_for_replicas(info, connection).await?;
    }
    if info.is_some_and(|info| info.get::<u8>("aof_enabled") != Some(1)) {
        // This is the best that there is, and managed services refuse even this.
        _ = cmd("BGSAVE").arg("SCHEDULE").exec_async(connection).await;
        return Ok(());
    }
    wait_for_disk(connection).await
}

async fn wait_for_replicas(
    info: &InfoDict,
    connection: &mut MultiplexedConnection,
) -> Result<(), Fault> {
    let connected = 0..info.get::<usize>("connected_slaves").unwrap_or(0);
    let replicas = connected.filter_map(|n| info.get::<String>(&format!("slave{n}")));
    let replicas = replicas.filter(|replica| replica.contains("state=online")).count();
    let mut wait = cmd("WAIT");
    wait.arg(replicas).arg(WAIT_MILLISECONDS);
    let deadline = Instant::now() + REPLICA_TIMEOUT;
    while replicas > 0
        && if_allowed::<usize>(&wait, connection).await?.is_some_and(|n| n < replicas)
    {
        if Instant::now() > deadline {
            return Err(Fault::new(Cause::Other, "a replica did not confirm it"));
        }
    }
    Ok(())
}

async fn wait_for_disk(connection: &mut MultiplexedConnection) -> Result<(), Fault> {
    // With `no`, Valkey leaves syncing to the system, and so never confirms.
    let policy = setting("appendfsync", connection).await?;
    if policy.as_deref() == Some("no") {
        return Ok(());
    }
    let mut wait = cmd("WAITAOF");
    wait.arg(1).arg(0).arg(WAIT_MILLISECONDS);
    let deadline = Instant::now() + DISK_TIMEOUT;
    // Redis 7.0 lacks the command. It has written the file, though it may not have synced it.
    while let Some((0, _)) = if_allowed::<(u8, usize)>(&wait, connection).await? {
        if Instant::now() < deadline {
            continue;
        }
        if policy.is_some() {
            return Err(Fault::new(Cause::Other, "the disk did not confirm it"));
        }
        tracing::warn!("Valkey did not sync an admin change to its disk: is appendfsync no?");
        break;
    }
    Ok(())
}

async fn setting(
    name: &str,
    connection: &mut MultiplexedConnection,
) -> Result<Option<String>, Fault> {
    let pair = if_allowed::<Vec<String>>(cmd("CONFIG").arg("GET").arg(name), connection).await?;
    Ok(pair.and_then(|pair| pair.into_iter().nth(1)))
}

/// The answer to `command`, or `None` if Valkey lacks or forbids it.
async fn if_allowed<T: FromRedisValue>(
    command: &Cmd,
    connection: &mut MultiplexedConnection,
) -> Result<Option<T>, Fault> {
    match command.query_async(connection).await {
        Ok(answer) => Ok(Some(answer)),
        Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
