//! The announcer and the browser with sockets of their own, for a game that calls `poll` once a
//! frame. They use every interface, IPv4 and IPv6, and follow interfaces as they change.
//!
//! ```no_run
//! use std::time::Duration;
//! use musterlist_lan::{BrowserConfig, socket::LanBrowser};
//!
//! let mut browser = LanBrowser::open(BrowserConfig::for_game(7))?;
//! loop {
//!     for event in browser.poll() {
//!         println!("{:?}: {:?}", event.change, event.server.info.name);
//!     }
//!     browser.wait(Duration::from_secs(1)); // A game draws its frame instead.
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

mod interfaces;
mod transport;
mod udp;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::iter;
use std::net::SocketAddr;
use std::time::Duration;

use musterlist_beacon::BuildError;

use self::transport::Transport;
use crate::{
    Announcer, AnnouncerEvent, Browser, BrowserConfig, BrowserEvent, Config, Destination, Server,
    ServerInfo,
};

pub use self::interfaces::interfaces;

/// A place that beacons go to, and how the last one fared.
#[derive(Clone, Copy, Debug)]
pub struct Route<'a> {
    /// The address and its interface.
    pub destination: &'a Destination,
    /// Why the last send failed, if it did.
    pub error: Option<&'a io::Error>,
}

/// An [`Announcer`] on real sockets. It stops when dropped.
#[derive(Debug)]
pub struct LanAnnouncer {
    announcer: Announcer,
    transport: Transport,
}

impl LanAnnouncer {
    /// Opens the beacon port; the first `poll` announces. Text that is too long is an
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) error.
    pub fn open(info: ServerInfo, config: Config) -> io::Result<Self> {
        let port = config.port;
        let seed = RandomState::new().hash_one(std::process::id());
        let announcer = Announcer::new(info, config, seed)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        Ok(Self { announcer, transport: Transport::open(port)?.listening()? })
    }

    /// Answers probes and announces if it is time. It never blocks, and does a bounded amount of
    /// work however much has arrived.
    pub fn poll(&mut self) -> Vec<AnnouncerEvent> {
        let Self { announcer, transport } = self;
        let now = transport.now();
        if let Some(interfaces) = transport.changed_interfaces() {
            announcer.set_interfaces(now, interfaces);
        }
        transport.receive(|arrival, datagram| announcer.handle_datagram(now, arrival, datagram));
        announcer.handle_timeout(now);
        while let Some(transmit) = announcer.poll_transmit() {
            transport.send_announce(transmit);
        }
        iter::from_fn(|| announcer.poll_event()).collect()
    }

    /// Sleeps until `poll` may have work, and for `limit` at most.
    pub fn wait(&self, limit: Duration) {
        self.transport.wait(Some(self.announcer.deadline()), limit);
    }

    /// What is being announced, with the instance filled in.
    pub fn info(&self) -> &ServerInfo {
        self.announcer.info()
    }

    /// Replaces what is announced, within a second; see [`Announcer::update`].
    pub fn update(&mut self, info: ServerInfo) -> Result<(), BuildError> {
        self.announcer.update(info)
    }

    /// Sets the usual time between announces; see [`Announcer::set_interval`].
    pub fn set_interval(&mut self, interval: Duration) {
        self.announcer.set_interval(interval);
    }

    /// Whether `peer` counts as local, as of the last `poll`; see [`Announcer::is_local`].
    pub fn is_local(&self, peer: SocketAddr) -> bool {
        self.announcer.is_local(peer)
    }

    /// Where announces go, as of the last `poll`.
    pub fn routes(&self) -> impl Iterator<Item = Route<'_>> {
        self.transport.routes(self.announcer.destinations())
    }
}

/// A [`Browser`] on real sockets.
#[derive(Debug)]
pub struct LanBrowser {
    browser: Browser,
    transport: Transport,
}

impl LanBrowser {
    /// Opens the sockets; the first `poll` probes. If another program keeps the beacon port to
    /// itself, a browser for one game goes on by probing alone.
    pub fn open(config: BrowserConfig) -> io::Result<Self> {
        let mut transport = Transport::open(config.network.port)?;
        if config.game.is_none() {
            transport = transport.listening()?;
        }
        Ok(Self { browser: Browser::new(config), transport })
    }

    /// Reads announces, probes if it is time, and returns the changes to the list. It never blocks,
    /// and does a bounded amount of work however much has arrived.
    pub fn poll(&mut self) -> Vec<BrowserEvent> {
        let Self { browser, transport } = self;
        let now = transport.now();
        if let Some(interfaces) = transport.changed_interfaces() {
            browser.set_interfaces(now, interfaces);
        }
        transport.receive(|arrival, datagram| browser.handle_datagram(now, arrival, datagram));
        browser.handle_timeout(now);
        while let Some(transmit) = browser.poll_transmit() {
            transport.send_probe(transmit);
        }
        iter::from_fn(|| browser.poll_event()).collect()
    }

    /// Sleeps until `poll` may have work, and for `limit` at most.
    pub fn wait(&self, limit: Duration) {
        self.transport.wait(self.browser.deadline(), limit);
    }

    /// Searches again. Rows stay while it does.
    pub fn refresh(&mut self) {
        self.browser.refresh(self.transport.now());
    }

    /// The servers, in the order in which they were found.
    pub fn servers(&self) -> impl ExactSizeIterator<Item = &Server> {
        self.browser.servers()
    }

    /// Where probes go, as of the last `poll`.
    pub fn routes(&self) -> impl Iterator<Item = Route<'_>> {
        self.transport.routes(self.browser.destinations())
    }

    /// Why the beacon port could not be opened, in which case only answers to probes are heard.
    pub fn listen_error(&self) -> Option<&io::Error> {
        self.transport.listen_error()
    }
}
