//! The store of a node among several, which share Valkey.
//!
//! A script in Valkey decides every write and every expiry, and appends what it did to a stream.
//! A node's fleets change only by replaying that stream, its own writes included, so all nodes
//! pass through the same states. One task, the [`link`], does all of that on one connection.

mod edits;
mod fault;
mod link;
mod load;
mod mirror;
mod safety;
mod valkey;
mod write;

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fault::Cause;
pub(super) use link::run;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use valkey::Valkey;
use write::{Outcome, Write};

use super::Lease;
use crate::StartError;
use crate::clock::Clock;
use crate::directory::LiveApp;
use crate::fleet::{Check, Listing, Ticket};
use crate::probe::Failure;
use crate::refusal::Refusal;
use crate::settings::Settings;

/// How long a write may take before it is refused.
const PATIENCE: Duration = Duration::from_millis(1800);
const MAX_WAITING: usize = 65_536;
/// How long `/health` reports a loss of data that has been made good, so that monitoring sees it.
const ALARM: Duration = Duration::from_secs(60);
const CLAIM_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Cluster {
    valkey: Valkey,
    clock: Clock,
    requests: mpsc::Sender<Request>,
    /// Held by the link.
    inbox: tokio::sync::Mutex<mpsc::Receiver<Request>>,
    /// Names the catalog in force. It is set after the directory and must be read before it, so
    /// that a decision is never taken for newer than it is.
    edition: AtomicU64,
    trouble: Mutex<Option<Cause>>,
    lost_data_at: Mutex<Option<Instant>>,
}

/// Answered once the node has replayed all that Valkey had done by the end of the write.
struct Request {
    /// With the edition under which it was admitted. `None` only waits for the replay.
    write: Option<(u64, Write)>,
    deadline: Instant,
    answer: oneshot::Sender<Outcome>,
}

impl Cluster {
    /// Refuses a Valkey that will not do. One that is merely away is waited for.
    pub(super) async fn open(
        url: &str,
        settings: &Settings,
        clock: Clock,
    ) -> Result<Self, StartError> {
        let valkey = Valkey::new(url, settings)?;
        let checked = async { valkey.connect().await?.check_safety().await }.await;
        if let Some(fault) = checked.err().filter(|fault| fault.cause != Cause::Unreachable) {
            return Err(StartError::Valkey(valkey.address(), fault.to_string()));
        }
        let (requests, inbox) = mpsc::channel(MAX_WAITING);
        let (edition, trouble, lost_data_at) = Default::default();
        Ok(Self { valkey, clock, requests, inbox: inbox.into(), edition, trouble, lost_data_at })
    }

    pub(super) async fn put(&self, app: &LiveApp, listing: &Listing) -> Result<Check, Refusal> {
        let (row, deadline) = (&listing.row, Instant::now() + PATIENCE);
        let entry = || {
            let fleet = app.state.fleet.read();
            fleet.index().slot(&row.server_id).and_then(|slot| fleet.entry(slot).copied())
        };
        let mut seems_same = entry().is_some_and(|entry| entry.digest == listing.digest);
        loop {
            let write = || {
                let rules = app.state.fleet.read().rules().clone();
                // Admission has done this, but a ban may have come since.
                rules.permit(&row.server_id, row.ip, listing.source)?;
                Ok(Some(match seems_same {
                    true => Write::renew(&rules.app.public_id, listing),
                    false => Write::put(&rules, listing),
                }))
            };
            match self.submit(deadline, write).await? {
                Outcome::Done(_) => break,
                Outcome::SendRow => seems_same = false,
                _ => return Err(Refusal::UnknownToken),
            }
        }
        let unchecked = || Check::new(app.rules.app.verification, row.ip);
        Ok(entry().map_or_else(unchecked, |entry| entry.check))
    }

    pub(super) async fn remove(
        &self,
        app: &LiveApp,
        id: &str,
        source: IpAddr,
    ) -> Result<bool, Refusal> {
        let outcome = self.send(|| Some(Write::delist(&app.rules.app.public_id, id, source))).await;
        Ok(matches!(outcome?, Outcome::Done(_)))
    }

    /// Every node finds a round due at the same time, and the first to ask gets it.
    pub(super) async fn begin_round(&self, app: &LiveApp, ticket: &Ticket) -> Option<Lease> {
        let claim = || {
            let fleet = app.state.fleet.read();
            let id = fleet.is_running(ticket).then(|| fleet.index().id(ticket.slot))?;
            Some(Write::claim(&app.rules.app.public_id, id, ticket.target))
        };
        let wait = match self.send(claim).await {
            Ok(Outcome::Done(lease)) => return Some(Lease(lease)),
            Ok(Outcome::NotDue(wait)) => wait,
            _ => CLAIM_RETRY,
        };
        let mut fleet = app.state.fleet.write();
        if fleet.is_running(ticket) {
            fleet.postpone_round(ticket, self.clock.now() + wait);
        }
        None
    }

    /// A verdict that does not get through is made up for when the lease ends.
    pub(super) async fn finish_round(
        &self,
        app: &LiveApp,
        ticket: &Ticket,
        lease: Lease,
        outcome: Result<(), Failure>,
    ) {
        let verdict = || {
            let fleet = app.state.fleet.read();
            let (check, id) = (fleet.judge(ticket, outcome)?, fleet.index().id(ticket.slot));
            Some(Write::verdict(&app.rules.app.public_id, id, lease.0, check))
        };
        _ = self.send(verdict).await;
    }

    pub(super) async fn catch_up(&self) -> Result<(), Refusal> {
        self.send(|| None).await.map(drop)
    }

    /// Loading again does not count, since that may be over in a moment.
    pub(super) fn if_reachable(&self) -> Result<(), Refusal> {
        let outage = self.trouble.lock().filter(|&cause| cause != Cause::Behind);
        outage.map_or(Ok(()), |cause| Err(cause.refusal()))
    }

    pub(super) fn degraded(&self) -> Option<&'static str> {
        let is_recent = self.lost_data_at.lock().is_some_and(|at| at.elapsed() < ALARM);
        self.trouble.lock().map(Cause::word).or(is_recent.then_some("valkey-lost-data"))
    }

    async fn send(&self, write: impl Fn() -> Option<Write>) -> Result<Outcome, Refusal> {
        self.submit(Instant::now() + PATIENCE, || Ok(write())).await
    }

    /// Asks `write` anew whenever the catalog changed before Valkey got to it.
    async fn submit(
        &self,
        deadline: Instant,
        write: impl Fn() -> Result<Option<Write>, Refusal>,
    ) -> Result<Outcome, Refusal> {
        let refusal = || self.trouble.lock().unwrap_or(Cause::Unreachable).refusal();
        loop {
            self.if_reachable()?;
            let edition = self.edition.load(Ordering::Acquire);
            let (answer, outcome) = oneshot::channel();
            let write = write()?.map(|write| (edition, write));
            self.requests.try_send(Request { write, deadline, answer }).map_err(|_| refusal())?;
            match timeout_at(deadline, outcome).await {
                Ok(Ok(Outcome::Again)) => {}
                Ok(Ok(Outcome::Refused(refusal))) => return Err(refusal),
                Ok(Ok(outcome)) => return Ok(outcome),
                _ => return Err(refusal()),
            }
        }
    }
}
