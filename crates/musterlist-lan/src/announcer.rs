//! The server's side: announce now and then, and answer probes without becoming a reflector.

use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use musterlist_beacon::{BuildError, Packet};

use crate::limit::{Exceeded, Limiter, Rate};
use crate::network::{Network, Outbox};
use crate::{Arrival, Config, Destination, Interface, ServerInfo, Transmit};

pub(crate) const ANSWERS_PER_SOURCE: Rate = Rate { burst: 8, every: Duration::from_millis(500) };
pub(crate) const ANSWERS: Rate = Rate { burst: 200, every: Duration::from_millis(10) };
/// Reports are limited per source too, so that one loud address cannot fill the log alone.
const REPORTS_PER_SOURCE: Rate = Rate { burst: 5, every: Duration::from_secs(5) };
const REPORTS: Rate = Rate { burst: 20, every: Duration::from_secs(1) };
const OVERLOAD_REPORT_GAP: Duration = Duration::from_secs(60);
const MAX_EVENTS: usize = 64;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_secs(15);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const BROADCAST_GAP: Duration = Duration::from_secs(1);
/// A new IPv6 address cannot send until the link has been checked for duplicates.
pub(crate) const IPV6_SETTLE_TIME: Duration = Duration::from_secs(3);

/// Tells the local network about one server.
#[derive(Debug)]
pub struct Announcer {
    info: ServerInfo,
    network: Network,
    outbox: Outbox,
    events: VecDeque<AnnouncerEvent>,
    random: SplitMix,
    interval: Duration,
    last_broadcast: Option<Duration>,
    next_broadcast: Duration,
    addresses_settled: Duration,
    answers: Limiter,
    reports: Limiter,
    next_overload_report: Duration,
}

impl Announcer {
    /// An announcer whose first announce is due at once. `seed` must be random, and new at each
    /// start: the instance and the jitter come from it.
    pub fn new(info: ServerInfo, config: Config, seed: u64) -> Result<Self, BuildError> {
        let mut random = SplitMix(seed);
        let mut announcer = Self {
            info: ServerInfo { instance: random.next().max(1), ..ServerInfo::default() },
            network: Network::new(config),
            outbox: Outbox::default(),
            events: VecDeque::new(),
            random,
            interval: DEFAULT_INTERVAL,
            last_broadcast: None,
            next_broadcast: Duration::ZERO,
            addresses_settled: Duration::ZERO,
            answers: Limiter::new(ANSWERS_PER_SOURCE, ANSWERS),
            reports: Limiter::new(REPORTS_PER_SOURCE, REPORTS),
            next_overload_report: Duration::ZERO,
        };
        announcer.update(info)?;
        Ok(announcer)
    }

    /// What is being announced, with the instance filled in.
    pub fn info(&self) -> &ServerInfo {
        &self.info
    }

    /// Whether `peer` is one host that is on a link of this machine, is this machine, or is allowed.
    pub fn is_local(&self, peer: SocketAddr) -> bool {
        let arrival = Arrival::from_source(peer);
        self.network.is_host(arrival.ip()) && self.network.is_local(&arrival)
    }

    /// Where announces go.
    pub fn destinations(&self) -> &[Destination] {
        self.network.destinations()
    }

    /// Replaces what is announced; an instance of 0 keeps the present one. A change goes out within
    /// a second, and no change costs no traffic. After an error the old state stays.
    pub fn update(&mut self, mut info: ServerInfo) -> Result<(), BuildError> {
        if info.instance == 0 {
            info.instance = self.info.instance;
        }
        if self.outbox.set_packet(Packet::Announce((&info).into()))? {
            self.broadcast_soon();
        }
        self.info = info;
        Ok(())
    }

    /// Sets the usual time between announces, which is 10 s by default. With its jitter of a fifth
    /// either way, it is kept between 5 and 15 s.
    pub fn set_interval(&mut self, interval: Duration) {
        self.interval = interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    }

    /// Takes the interfaces that are up: before the first timeout, and whenever they may differ.
    pub fn set_interfaces(&mut self, now: Duration, interfaces: Vec<Interface>) {
        if self.network.set_interfaces(interfaces) && self.last_broadcast.is_some() {
            self.addresses_settled = now + IPV6_SETTLE_TIME;
            self.broadcast_soon();
        }
    }

    /// Takes any datagram from the beacon port. All but probes for our game are ignored.
    pub fn handle_datagram(&mut self, now: Duration, arrival: Arrival, datagram: &[u8]) {
        let source = arrival.ip();
        if Packet::parse(datagram) != Ok(Packet::Probe { game: self.info.game })
            || arrival.source.port() == 0
            || !self.network.is_host(source)
        {
            return;
        }
        if !self.network.is_local(&arrival) {
            return self.refuse(now, source, Refusal::OffLink);
        }
        match self.answers.try_acquire(now, source) {
            Ok(()) => {
                let is_ours = |ip: &IpAddr| self.network.is_own(*ip) && self.network.is_host(*ip);
                if let Some(from) = self.network.source(source, arrival.destination.filter(is_ours))
                {
                    self.outbox.answer(arrival.source, from);
                }
            }
            Err(Exceeded::Source) => self.refuse(now, source, Refusal::RateLimited),
            Err(Exceeded::Overall) => {
                self.broadcast_soon();
                if now >= self.next_overload_report {
                    self.next_overload_report = now + OVERLOAD_REPORT_GAP;
                    self.report(AnnouncerEvent::Overloaded);
                }
            }
        }
    }

    /// Does what is due. Calling it early is harmless.
    pub fn handle_timeout(&mut self, now: Duration) {
        if now < self.next_broadcast {
            return;
        }
        self.outbox.broadcast(&self.network);
        self.last_broadcast = Some(now);
        self.next_broadcast = if now < self.addresses_settled {
            self.addresses_settled.max(now + BROADCAST_GAP)
        } else {
            let jittered = self.interval * (800 + self.random.next() % 401) / 1000;
            now + jittered.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
        };
    }

    /// When [`handle_timeout`](Self::handle_timeout) next has work, which may be in the past.
    pub fn deadline(&self) -> Duration {
        self.next_broadcast
    }

    /// The next datagram to send.
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        self.outbox.pop()
    }

    /// The next thing to log. Events are rate-limited, so every one of them can be.
    pub fn poll_event(&mut self) -> Option<AnnouncerEvent> {
        self.events.pop_front()
    }

    fn broadcast_soon(&mut self) {
        if let Some(last) = self.last_broadcast {
            self.next_broadcast = last + BROADCAST_GAP;
        }
    }

    fn refuse(&mut self, now: Duration, source: IpAddr, reason: Refusal) {
        if self.reports.try_acquire(now, source).is_ok() {
            self.report(AnnouncerEvent::Refused { source, reason });
        }
    }

    fn report(&mut self, event: AnnouncerEvent) {
        if self.events.len() < MAX_EVENTS {
            self.events.push_back(event);
        }
    }
}

/// Something for the operator's log. `Display` gives the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnnouncerEvent {
    /// A probe got no answer because of its source address, which UDP lets a sender forge.
    Refused {
        /// The address that the probe bore.
        source: IpAddr,
        /// Why it got no answer.
        reason: Refusal,
    },
    /// All probes together are over the limit, so broadcasts stand in for the missing answers.
    Overloaded,
}

/// Why a probe got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Its source is neither on the link nor in an allowed network.
    OffLink,
    /// Its source has used up its share of answers.
    RateLimited,
}

impl fmt::Display for AnnouncerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { source, reason } => write!(f, "probe refused from {source}: {reason}"),
            Self::Overloaded => f.write_str("too many probes in all; broadcasting once a second"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OffLink => "off-link",
            Self::RateLimited => "rate-limited",
        })
    }
}

/// SplitMix64: enough for jitter and instances, neither of which is a secret.
#[derive(Debug)]
struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as u32
    }
}
