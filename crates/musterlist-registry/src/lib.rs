//! One app's live servers and every rule about them, as a state machine.
//!
//! A [`Registry`] changes only through [`Registry::apply`]. It has no I/O, clock or randomness, so
//! two registries that are given the same commands at the same times give the same replies. That
//! is what lets one node and a cluster share these rules.
//!
//! ```
//! use std::time::Duration;
//!
//! use musterlist_api::VerificationMode;
//! use musterlist_api::admin::App;
//! use musterlist_registry::{Command, Listing, Moment, Registry, Rules, Sender};
//!
//! let mut app = App::new("dscp_demo".into(), "demo".into(), 0);
//! app.verification = VerificationMode::None;
//! let rules = Rules::new(app);
//! let body = br#"{"name":"Attic","port":7777,"players":3,"maxPlayers":8}"#;
//! let listing = Listing::parse(body, Sender::at("203.0.113.9".parse()?), None, &rules)?;
//!
//! let (start, life) = (Moment(0), Duration::from_secs(90));
//! let mut registry = Registry::new(rules);
//! registry.apply(start, &Command::Put { listing, life, random: 4 }).result?;
//! assert_eq!(registry.index().counts().listed, 1);
//!
//! registry.apply(registry.next_tick(), &Command::Tick).result?;
//! assert_eq!(registry.index().counts().listed, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bans;
mod command;
mod denied_names;
mod entry;
mod listing;
mod moment;
mod owners;
mod probe;
mod quick_join;
mod registry;
mod renewal;
mod reservation;
mod reservation_lookup;
mod reservations;
mod room;
mod rules;
mod sender;
mod snapshot;
mod table;
mod violation;

pub use bans::Bans;
pub use command::{Command, Event, Outcome, Removal, Reply, ServerChoice};
pub use listing::{Acceptance, Listing};
pub use moment::Moment;
pub use probe::{DueProbe, Lease, Probe, ProbeFailure, ProbeTarget, Reachability};
pub use quick_join::QuickJoin;
pub use registry::Registry;
pub use registry::restorer::Restorer;
pub use registry::survey::Survey;
pub use renewal::Renewal;
pub use reservation::{Admission, Arrival, Requester, Reservation, SeatRequest};
pub use rules::Rules;
pub use sender::{RelayLease, SecretHash, Sender, TokenMark};
pub use snapshot::{RegistryState, SavedEntry};
pub use violation::Violation;
