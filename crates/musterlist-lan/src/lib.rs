//! Announces and finds game servers on a local network.
//!
//! [`Announcer`] and [`Browser`] are state machines that touch neither sockets nor clocks. Both
//! have the same verbs: give them `set_interfaces`, `handle_datagram` and `handle_timeout`, then
//! drain `poll_transmit` and `poll_event`, and come back by `deadline`. Time is a
//! [`Duration`](std::time::Duration) on a monotonic clock, from any start. With the `socket`
//! feature, the `socket` module does all of that in one non-blocking `poll` a frame.
//!
//! Anyone on the network can forge a beacon: a row says what was claimed, and proves nothing.
//!
//! ```
//! use std::time::Duration;
//! use musterlist_lan::{Announcer, Arrival, Browser, BrowserConfig, Config, Interface, ServerInfo};
//!
//! let now = Duration::ZERO;
//! let card = |address: &str| {
//!     vec![Interface { index: 2, name: "eth0".into(), addresses: vec![address.parse().unwrap()] }]
//! };
//!
//! let info = ServerInfo { game: 7, port: 7777, name: "Attic".into(), ..ServerInfo::default() };
//! let mut announcer = Announcer::new(info, Config::default(), 0x5eed)?;
//! announcer.set_interfaces(now, card("192.0.2.1/24"));
//! announcer.handle_timeout(now);
//!
//! let mut browser = Browser::new(BrowserConfig::for_game(7));
//! browser.set_interfaces(now, card("192.0.2.2/24"));
//!
//! while let Some(transmit) = announcer.poll_transmit() {
//!     browser.handle_datagram(now, Arrival::from_source("192.0.2.1:9901".parse()?), transmit.bytes);
//! }
//! let server = browser.servers().next().unwrap();
//! assert_eq!(server.addresses, ["192.0.2.1:7777".parse()?]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod announcer;
mod browser;
mod info;
mod known_hosts;
mod limit;
mod network;
mod rows;
#[cfg(feature = "socket")]
pub mod socket;

pub use announcer::{Announcer, AnnouncerEvent, Refusal};
pub use browser::{Browser, BrowserConfig};
pub use info::{ServerInfo, Version};
pub use ipnet::IpNet;
pub use known_hosts::{KnownHost, KnownHosts, KnownHostsError, key_from_hex, key_to_hex};
pub use musterlist_beacon as beacon;
pub use network::{Arrival, Config, DEFAULT_PORT, Destination, IPV6_GROUP, Interface, Transmit};
pub use rows::{BrowserEvent, Change, Server};
