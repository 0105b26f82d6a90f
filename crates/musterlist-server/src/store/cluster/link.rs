//! The task that ties a node to Valkey. Each turn sends the writes that are waiting, replays the
//! stream up to their end, and only then answers them.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use redis::{Cmd, FromRedisValue};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep, timeout};

use super::fault::{Cause, Fault};
use super::mirror::Mirror;
use super::valkey::{Connection, Standing, TIMEOUT, micros};
use super::write::{Outcome, Write};
use super::{Cluster, Request};
use crate::service::Service;

/// The longest between two turns, and so how late another node's write is seen.
const IDLE: Duration = Duration::from_millis(100);
const RECONNECT: Duration = Duration::from_millis(250);
/// Writes in one call, which Valkey runs while all other nodes wait.
pub(super) const BATCH: usize = 512;

pub(super) struct Link<'a> {
    pub(super) service: &'a Service,
    pub(super) cluster: &'a Cluster,
    pub(super) mirror: Mirror<'a>,
    /// The era of the list that the node holds.
    pub(super) era: Option<String>,
    /// Valkey's date, and a time at which it had already come.
    wall: (i64, Instant),
}

/// Keeps the node in step with the cluster until the service stops.
pub(in crate::store) async fn run(service: &Service, cluster: &Cluster) {
    let mut inbox = cluster.inbox.lock().await;
    let mirror = Mirror::new(service, &cluster.edition);
    let mut link = Link { service, cluster, mirror, era: None, wall: (0, Instant::now()) };
    // Outlives a failed turn, so that its writes are refused only once the cause is known.
    let mut batch = Vec::new();
    loop {
        let Err(fault) = link.session(&mut inbox, &mut batch).await;
        let is_news = cluster.trouble.lock().replace(fault.cause) != Some(fault.cause);
        let (valkey, cause) = (cluster.valkey.address(), fault.to_string());
        batch.clear();
        if fault.cause == Cause::Behind {
            tracing::warn!(cause, "this node fell behind its cluster, and loads the list again");
            link.mirror.is_whole = false;
        } else {
            if is_news {
                tracing::error!(
                    valkey,
                    cause,
                    "cannot use Valkey: writes get 503 until it is back"
                );
            }
            while inbox.try_recv().is_ok() {}
        }
        if !is_news || fault.cause != Cause::Behind {
            sleep(RECONNECT).await;
        }
    }
}

impl Link<'_> {
    /// The life of one connection.
    async fn session(
        &mut self,
        inbox: &mut Receiver<Request>,
        batch: &mut Vec<Request>,
    ) -> Result<Infallible, Fault> {
        let connection = &mut self.cluster.valkey.connect().await?;
        if matches!(*self.cluster.trouble.lock(), Some(Cause::Unreachable | Cause::Unsafe))
            || self.era.is_none()
        {
            match connection.check_safety().await {
                // Stopping now would lose more than it saves.
                Err(fault) if fault.cause == Cause::Unsafe && self.era.is_some() => {
                    tracing::error!(cause = fault.to_string(), "Valkey is no longer safe");
                }
                checked => _ = checked?.inspect(|warning| tracing::warn!("{warning}")),
            }
        }
        if !self.mirror.is_whole {
            self.load(connection).await?;
        }
        let mut has_more = self.turn(connection, batch).await?;
        if self.cluster.trouble.lock().take().is_some() {
            tracing::info!("this node is in step with its cluster");
        }
        _ = self.service.loaded.set(());
        loop {
            let wait = if has_more { Duration::ZERO } else { IDLE };
            _ = timeout(wait, inbox.recv_many(batch, BATCH)).await;
            has_more = self.turn(connection, batch).await?;
        }
    }

    /// Says whether there is work left for another turn.
    async fn turn(
        &mut self,
        connection: &mut Connection,
        batch: &mut Vec<Request>,
    ) -> Result<bool, Fault> {
        let edition = self.cluster.edition.load(Ordering::Acquire);
        batch.retain(|request| !request.answer.is_closed());
        let is_current = |request: &Request| request.write.as_ref().map(|(of, _)| *of == edition);
        let evictions = self.mirror.evictions.len().min(BATCH);
        let writes = batch.iter().filter(|request| is_current(request) == Some(true));
        let deadline = writes.clone().map(|request| request.deadline).min();
        let writes = writes.flat_map(|request| &request.write).map(|(_, write)| write);
        // Evictions go first, so that the room which a ban made is there for the next write.
        let call = self.batch(self.mirror.evictions.iter().take(evictions).chain(writes), deadline);

        let (has_more, outcomes): (bool, Vec<i64>) =
            self.call(connection, call, |_, _| Ok(())).await?;
        if !outcomes.is_empty() {
            self.mirror.evictions.drain(..evictions);
        }
        let mut outcomes = outcomes.chunks_exact(2).skip(evictions);
        for request in batch.drain(..) {
            let outcome = match is_current(&request) {
                None => Some(Outcome::Absent),
                Some(true) => outcomes.next().map(|pair| Outcome::new(pair[0], pair[1])),
                Some(false) => None,
            };
            _ = request.answer.send(outcome.unwrap_or(Outcome::Again));
        }
        Ok(has_more || !self.mirror.evictions.is_empty())
    }

    /// The call that makes `writes`, unless a stalled Valkey gets to it only after `deadline`. So a
    /// write that was refused cannot later undo one that was acknowledged.
    pub(super) fn batch<'w>(
        &self,
        writes: impl Iterator<Item = &'w Write>,
        deadline: Option<Instant>,
    ) -> Cmd {
        let latest = Instant::now() + TIMEOUT;
        let deadline = deadline.map_or(latest, |deadline| deadline.min(latest));
        let not_after = self.wall.0 + micros(deadline.saturating_duration_since(self.wall.1));
        let mut call = self.cluster.valkey.call("turn");
        call.arg(self.cluster.edition.load(Ordering::Acquire)).arg(not_after);
        writes.for_each(|write| write.add_to(&mut call));
        call
    }

    /// Makes `call`, shows its result to `first`, and replays the stream at least up to its end.
    pub(super) async fn call<T: FromRedisValue>(
        &mut self,
        connection: &mut Connection,
        call: Cmd,
        first: impl FnOnce(&mut Mirror, &T) -> Result<(), Fault>,
    ) -> Result<T, Fault> {
        let sent = self.service.clock.now();
        let ((standing, result), mut entries) =
            connection.ask_and_read(call, &self.mirror.position).await?;
        self.note_date(&standing);
        self.mirror.set_clock(standing.now, sent);
        first(&mut self.mirror, &result)?;
        let mut has_arrived = self.mirror.position == standing.head;
        loop {
            if entries.is_empty() && !has_arrived {
                return Err(Fault::new(Cause::Behind, "the stream does not lead to its head"));
            }
            for entry in entries {
                self.mirror.replay(entry)?;
                has_arrived |= self.mirror.position == standing.head;
                tokio::task::coop::consume_budget().await;
            }
            if has_arrived {
                return Ok(result);
            }
            entries = connection.read(&self.mirror.position).await?;
        }
    }

    pub(super) fn note_date(&mut self, standing: &Standing) {
        self.wall = (standing.wall, Instant::now());
    }
}
