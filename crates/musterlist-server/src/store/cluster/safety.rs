//! Whether Valkey keeps what it is given.

use std::time::{Duration, Instant};

use redis::{InfoDict, cmd};

use super::fault::{Cause, Fault};
use super::valkey::Connection;

const OLDEST_VERSION: u32 = 7;
/// With `appendfsync everysec`, the disk alone may take a second.
const CONFIRMATION: Duration = Duration::from_secs(4);
/// One wait, which has to end before the connection's own timeout.
const WAIT_MILLISECONDS: u32 = 500;

impl Connection {
    /// Fails, naming the setting, if this Valkey would lose our data. May give a warning.
    pub(super) async fn check_safety(&mut self) -> Result<Option<&'static str>, Fault> {
        let info = self.info().await?;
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
                "maxmemory-policy {policy} would evict apps and tokens: set maxmemory-policy \
                 noeviction"
            ));
        }
        if text("aof_enabled") != "1" {
            if self.setting("save").await.is_some_and(|points| points.is_empty()) {
                return refuse(
                    "with appendonly no and save \"\" it keeps nothing on disk, so a restart \
                     would lose apps and tokens: set appendonly yes",
                );
            }
            return Ok(Some(
                "Valkey has appendonly off, so if it and every node stop at once, changes since \
                 its last snapshot are lost: set appendonly yes",
            ));
        }
        Ok(None)
    }

    /// Waits until this connection's writes are on every replica and on the disk.
    pub(super) async fn make_durable(&mut self) -> Result<(), Fault> {
        let deadline = Instant::now() + CONFIRMATION;
        let late = |what| Fault::new(Cause::Other, format_args!("{what} did not confirm it"));
        let info = self.info().await?;
        let connected = 0..info.get::<usize>("connected_slaves").unwrap_or(0);
        let replicas = connected.filter_map(|n| info.get::<String>(&format!("slave{n}")));
        let replicas = replicas.filter(|replica| replica.contains("state=online")).count();
        let mut wait = cmd("WAIT");
        wait.arg(replicas).arg(WAIT_MILLISECONDS);
        while replicas > 0 && wait.query_async::<usize>(&mut self.0).await? < replicas {
            if Instant::now() > deadline {
                return Err(late("a replica"));
            }
        }
        if info.get::<u8>("aof_enabled") != Some(1) {
            // The best that there is, and managed services refuse even this.
            _ = cmd("BGSAVE").arg("SCHEDULE").exec_async(&mut self.0).await;
            return Ok(());
        }
        if self.setting("appendfsync").await.is_some_and(|when| when == "no") {
            // Valkey leaves syncing to the system, so it would never confirm.
            return Ok(());
        }
        let mut wait = cmd("WAITAOF");
        wait.arg(1).arg(0).arg(WAIT_MILLISECONDS);
        loop {
            match wait.query_async::<(u8, usize)>(&mut self.0).await {
                Ok((0, _)) if Instant::now() > deadline => return Err(late("the disk")),
                Ok((0, _)) => {}
                // Redis 7.0 lacks the command. It has written the file, though not yet synced it.
                Err(error) if !error.to_string().contains("unknown command") => {
                    return Err(error.into());
                }
                _ => return Ok(()),
            }
        }
    }

    /// `None` on the managed services that hide their settings.
    async fn setting(&mut self, name: &str) -> Option<String> {
        let answer = cmd("CONFIG").arg("GET").arg(name).query_async(&mut self.0).await;
        answer.ok().map(|(_, value): (String, String)| value)
    }

    async fn info(&mut self) -> Result<InfoDict, Fault> {
        Ok(cmd("INFO").query_async(&mut self.0).await?)
    }
}
