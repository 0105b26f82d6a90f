//! The server's side.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::Duration;

use musterlist_client::{Echo, Host, HostEvent, Listing, ListingState};

use crate::config::{ParsedConfig, musterlist_config};
use crate::description::{ParsedDescription, musterlist_description};
use crate::error::{guard, lend, musterlist_result, required};
use crate::input::{self, construct, sockaddr};
use crate::output::{Arena, Log};

/// Keeps one server findable, on the LAN and on the list.
pub struct musterlist_host {
    host: Host,
    listing: Option<(musterlist_listing, Arena)>,
    log: Log,
}

/// Where a server stands with the service.
#[repr(C)]
pub enum musterlist_state {
    /// No `url` was given.
    Off = 0,
    /// The first heartbeat has no answer yet.
    Starting = 1,
    /// The service is checking that the server can be reached.
    Pending = 2,
    /// Players see the server.
    Listed = 3,
    /// The service cannot reach the server, and hides it. It goes on trying.
    Unverified = 4,
    /// The service cannot be reached, or is busy. Heartbeats go on.
    Retrying = 5,
    /// The service refuses the token or the server. It is asked again about once a minute.
    Refused = 6,
    /// The app or this address has as many servers as it may. No more heartbeats are sent.
    Capped = 7,
}

/// Whether the service lists a server, and why not.
#[repr(C)]
pub struct musterlist_listing {
    /// Where the server stands.
    pub state: musterlist_state,
    /// What is wrong and the usual cure, or NULL.
    pub reason: *const c_char,
    /// The server's id on the list, or NULL until a heartbeat has been accepted.
    pub id: *const c_char,
    /// The address that players are given, or NULL until a heartbeat has been accepted.
    pub ip: *const c_char,
}

/// What to do with a datagram that arrived on the game's socket.
#[repr(C)]
pub enum musterlist_echo {
    /// It is the game's.
    NotAProbe = 0,
    /// Send it back as it is, from the socket that it came in on.
    SendBack = 1,
    /// It is a probe that gets no answer.
    Discard = 2,
}

/// Starts announcing a server, and sets `*out` to its host, or to NULL after an error. A service
/// that is down is no error: see musterlist_host_listing().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_host_start(
    config: *const musterlist_config,
    description: *const musterlist_description,
    out: Option<&mut MaybeUninit<Option<Box<musterlist_host>>>>,
) -> musterlist_result {
    guard(|| {
        construct(out, || {
            // SAFETY: the header's contract.
            let (config, given) =
                unsafe { (ParsedConfig::read(config)?, ParsedDescription::read(description)?) };
            let mut host = Host::start(given.server, config.host()?)?;
            host.set_lan_bits(given.modes, given.flags);
            Ok(musterlist_host { host, listing: None, log: Log::default() })
        })
    })
}

/// Answers the LAN, and collects news of the listing. Call it once a frame with a `wait_ms` of 0.
/// A program with no frames gives more, and first sleeps until the LAN has work or that has passed.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_host_poll(
    host: Option<&mut musterlist_host>,
    wait_ms: u32,
) -> musterlist_result {
    guard(|| {
        let musterlist_host { host, listing, log } = required(host, "host")?;
        if wait_ms > 0 {
            host.wait(Duration::from_millis(wait_ms.into()));
        }
        for event in host.poll() {
            match event {
                HostEvent::Lan(event) => log.push(event),
                HostEvent::Listing(changed) => {
                    *listing = None;
                    log.push(changed);
                }
            }
        }
        Ok(())
    })
}

/// Replaces the description. Changing nothing sends nothing, so this can run every frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_host_update(
    host: Option<&mut musterlist_host>,
    description: *const musterlist_description,
) -> musterlist_result {
    guard(|| {
        let host = &mut required(host, "host")?.host;
        // SAFETY: the header's contract.
        let given = unsafe { ParsedDescription::read(description) }?;
        host.update(|server| *server = given.server)?;
        host.set_lan_bits(given.modes, given.flags);
        Ok(())
    })
}

/// The listing as of the last poll. It lasts until the next one.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_host_listing(
    host: Option<&mut musterlist_host>,
) -> *const musterlist_listing {
    lend(|| {
        let musterlist_host { host, listing, .. } = required(host, "host")?;
        Ok(Some(&listing.get_or_insert_with(|| view(host.listing())).0))
    })
}

/// The next line for the game's log, or NULL: changes of the listing, and refused LAN probes. It
/// lasts until the next call. Of lines that nobody reads, the latest 64 are kept.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_host_next_log(host: Option<&mut musterlist_host>) -> *const c_char {
    lend(|| Ok(required(host, "host")?.log.next()))
}

/// With MUSTERLIST_OPTION_GAME_ECHOES: judges a datagram that arrived on the game's socket.
/// `source` and `source_length` are what recvfrom() gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_host_echo(
    host: Option<&mut musterlist_host>,
    datagram: *const u8,
    length: usize,
    source: *const sockaddr,
    source_length: usize,
    out: Option<&mut MaybeUninit<musterlist_echo>>,
) -> musterlist_result {
    guard(|| {
        let host = &mut required(host, "host")?.host;
        let out = required(out, "out")?;
        // SAFETY: the header's contract.
        let (datagram, source) = unsafe {
            (input::bytes(datagram, length, "datagram")?, input::source(source, source_length)?)
        };
        out.write(match host.echo(source, datagram) {
            Echo::NotAProbe => musterlist_echo::NotAProbe,
            Echo::SendBack => musterlist_echo::SendBack,
            Echo::Discard => musterlist_echo::Discard,
        });
        Ok(())
    })
}

/// Delists the server and frees the host, whatever the result. With a `wait_ms` of 0 the request
/// goes out in the background. Before the program ends give it some time, such as 2000; after an
/// error the entry stays until it expires.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_host_stop(
    host: Option<Box<musterlist_host>>,
    wait_ms: u32,
) -> musterlist_result {
    guard(|| match host {
        Some(host) if wait_ms > 0 => {
            Ok(host.host.shutdown(Duration::from_millis(wait_ms.into()))?)
        }
        other => {
            drop(other);
            Ok(())
        }
    })
}

fn view(listing: &Listing) -> (musterlist_listing, Arena) {
    let mut arena = Arena::default();
    let view = musterlist_listing {
        state: match listing.state {
            ListingState::Off => musterlist_state::Off,
            ListingState::Starting => musterlist_state::Starting,
            ListingState::Pending => musterlist_state::Pending,
            ListingState::Listed => musterlist_state::Listed,
            ListingState::Unverified => musterlist_state::Unverified,
            ListingState::Retrying => musterlist_state::Retrying,
            ListingState::Refused => musterlist_state::Refused,
            ListingState::Capped => musterlist_state::Capped,
        },
        reason: arena.optional(listing.reason.as_deref()),
        id: arena.optional(listing.server_id.as_deref()),
        ip: arena.optional(listing.address.map(|address| address.ip().to_string()).as_deref()),
    };
    (view, arena)
}
