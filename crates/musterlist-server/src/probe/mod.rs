//! Connecting back: takes the rounds that are due, paces them, runs them and reports.

mod a2s;
mod enet;
pub(crate) mod exchange;
mod failure;
mod queue;
mod round;

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use failure::Failure;
use musterlist_api::VerificationMode;
use queue::Queue;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::clock::Moment;
use crate::directory::LiveApp;
use crate::fleet::Ticket;
use crate::refusal::Refusal;
use crate::service::Service;

const COLLECT_INTERVAL: Duration = Duration::from_millis(50);
/// Rounds taken from one app under one hold of its lock.
const COLLECT_BATCH: usize = 1024;
const MAX_IN_FLIGHT: usize = 8192;
const POSTPONEMENT: Duration = Duration::from_secs(5);

/// Where a server can be probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) ip: IpAddr,
    pub(crate) port: u16,
    pub(crate) query_port: Option<NonZeroU16>,
}

impl Target {
    /// Where `mode` probes, and where it turns if that fails.
    fn addresses(self, mode: VerificationMode) -> (SocketAddr, Option<SocketAddr>) {
        let game = SocketAddr::new(self.ip, self.port);
        let query = self.query_port.map(|port| SocketAddr::new(self.ip, port.get()));
        match mode {
            VerificationMode::Tcp => (game, query.filter(|&query| query != game)),
            VerificationMode::UdpEcho | VerificationMode::A2s => (query.unwrap_or(game), None),
            VerificationMode::Enet | VerificationMode::None => (game, None),
        }
    }
}

/// A round to run.
pub(crate) enum Job {
    Entry(LiveApp, Ticket),
    /// For a heartbeat check, whose request is waiting.
    Once(VerificationMode, Target, oneshot::Sender<Result<(), Failure>>),
}

/// The way to ask for a round that belongs to no entry.
pub(crate) struct Prober(mpsc::Sender<Job>);

impl Prober {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Job>) {
        let (sender, receiver) = mpsc::channel(256);
        (Self(sender), receiver)
    }

    pub(crate) async fn probe_once(
        &self,
        mode: VerificationMode,
        target: Target,
    ) -> Result<Result<(), Failure>, Refusal> {
        let (sender, outcome) = oneshot::channel();
        _ = self.0.try_send(Job::Once(mode, target, sender));
        let outcome = tokio::time::timeout(round::LENGTH * 2, outcome).await;
        outcome.ok().and_then(Result::ok).ok_or_else(|| {
            Refusal::Unavailable("the service has too many probes to run: try again soon".into())
        })
    }
}

/// Probes until the service stops, with at most `sockets` open.
pub(crate) async fn run(service: Arc<Service>, mut requests: mpsc::Receiver<Job>, sockets: usize) {
    service.loaded.wait().await;
    let mut queue = Queue::new(sockets.min(MAX_IN_FLIGHT), round::LENGTH);
    let mut in_flight = JoinSet::new();
    let mut next_collection = service.clock.now();
    loop {
        let now = service.clock.now();
        if now >= next_collection {
            collect(&service, &mut queue, now);
            next_collection = now + COLLECT_INTERVAL;
        }
        while let Some(job) = queue.pop(now, in_flight.len()) {
            in_flight.spawn(job.run(service.clone()));
        }
        let wake_at = queue.next_deadline(now).min(next_collection);
        tokio::select! {
            () = tokio::time::sleep(wake_at.since(now)) => {}
            Some(_) = in_flight.join_next() => {}
            Some(job) = requests.recv() => job.enqueue(&mut queue, now),
        }
    }
}

fn collect(service: &Service, queue: &mut Queue<Job>, now: Moment) {
    for app in service.directory.load().apps.values() {
        if app.state.fleet.read().has_due_round(now) {
            let mut fleet = app.state.fleet.write();
            let due = std::iter::from_fn(|| fleet.take_round(now)).take(COLLECT_BATCH);
            let tickets: Vec<Ticket> = due.collect();
            drop(fleet);
            for ticket in tickets {
                Job::Entry(app.clone(), ticket).enqueue(queue, now);
            }
        }
    }
}

impl Job {
    fn enqueue(self, queue: &mut Queue<Self>, now: Moment) {
        let (Self::Entry(_, Ticket { target, .. }) | Self::Once(_, target, _)) = self;
        if let Err(Self::Entry(app, ticket)) = queue.push(target.ip, self) {
            postpone(&app, &ticket, now);
        }
    }

    async fn run(self, service: Arc<Service>) {
        match self {
            Self::Entry(app, ticket) => {
                let Some(lease) = service.store.begin_round(&app, &ticket).await else { return };
                match round::run(ticket.mode, ticket.target).await {
                    Ok(outcome) => {
                        service.metrics.count_round(outcome.is_ok());
                        service.store.finish_round(&app, &ticket, lease, outcome).await;
                    }
                    Err(_) => postpone(&app, &ticket, service.clock.now()),
                }
            }
            Self::Once(mode, target, asker) if !asker.is_closed() => {
                if let Ok(outcome) = round::run(mode, target).await {
                    _ = asker.send(outcome);
                }
            }
            _ => {}
        }
    }
}

/// Our own lack of room or sockets says nothing about the server, so its round comes again.
fn postpone(app: &LiveApp, ticket: &Ticket, now: Moment) {
    let until = now + POSTPONEMENT.mul_f64(rand::random_range(0.5..1.5));
    app.state.fleet.write().postpone_round(ticket, until);
}
