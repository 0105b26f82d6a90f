//! The LAN's state machines, for a game with its own sockets and event loop.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use musterlist_client::lan::{Announcer, Arrival, Browser, Interface, ServerInfo, socket};
use socket2::SockAddr;

use crate::beacon::musterlist_beacon;
use crate::config::{ParsedConfig, musterlist_config};
use crate::error::{Failure, Result, guard, lend, musterlist_result, required};
use crate::input::{self, construct, items, not_a, sockaddr, text};
use crate::output::Log;
use crate::server::{Views, musterlist_lan_server};

/// An announcer or a browser with no socket, thread or clock. Give it the interfaces, then in a
/// loop: tick, send every transmit, and receive until the deadline. `now_ms` is a monotonic time
/// from any start. What it lends out lasts until its next tick or free, unless said otherwise.
pub struct musterlist_lan {
    role: Role,
    rows: Views<musterlist_lan_server>,
    /// The browser's servers as of the last tick, so that none changes under a reader.
    heard: Vec<musterlist_client::lan::Server>,
    outgoing: Option<Outgoing>,
    log: Log,
}

enum Role {
    Announcer(Box<Announcer>),
    Browser(Box<Browser>),
}

/// Uses a verb that both roles have.
macro_rules! either {
    ($role:expr, $machine:ident => $call:expr) => {
        match &mut $role {
            Role::Announcer($machine) => $call,
            Role::Browser($machine) => $call,
        }
    };
}

struct Outgoing {
    to: SockAddr,
    bytes: Vec<u8>,
    view: Option<musterlist_transmit>,
}

/// A datagram to send. If sending fails, go on with the next.
#[repr(C)]
pub struct musterlist_transmit {
    /// The payload.
    pub datagram: *const u8,
    /// Its length.
    pub length: usize,
    /// Where to: a sockaddr_in or a sockaddr_in6. Skip a family that you have no socket for.
    pub to: *const sockaddr,
    /// Its length.
    pub to_length: u32,
}

/// Makes an announcer of `beacon` for `config->game`; an `instance` of 0 gets a random one. `seed`
/// must be random, and new at each start. Use one socket, bound to the beacon port with
/// SO_REUSEADDR and SO_BROADCAST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_lan_announce(
    config: *const musterlist_config,
    beacon: *const musterlist_beacon,
    seed: u64,
    out: Option<&mut MaybeUninit<Option<Box<musterlist_lan>>>>,
) -> musterlist_result {
    guard(|| {
        construct(out, || {
            // SAFETY: the header's contract.
            let (config, beacon) = unsafe { (ParsedConfig::read(config)?, input::read(beacon)?) };
            let info = announced(&beacon, config.game()?)?;
            let announcer = Announcer::new(info, config.network, seed).map_err(Failure::invalid)?;
            Ok(Role::Announcer(Box::new(announcer)).into())
        })
    })
}

/// Makes a browser for `config->game`. Send from a socket on a free port, with SO_BROADCAST. Hand
/// it what arrives there and, to hear of changes at once, also what arrives on the beacon port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_lan_browse(
    config: *const musterlist_config,
    out: Option<&mut MaybeUninit<Option<Box<musterlist_lan>>>>,
) -> musterlist_result {
    guard(|| {
        construct(out, || {
            // SAFETY: the header's contract.
            let config = unsafe { ParsedConfig::read(config) }?.lan_browser()?;
            Ok(Role::Browser(Box::new(Browser::new(config))).into())
        })
    })
}

/// Tells it this machine's addresses: before the first tick, and whenever they may have changed.
/// Each is INTERFACE_INDEX=ADDRESS/PREFIX, as in "2=192.0.2.7/24, 2=fe80::7/64". NULL asks the
/// system, which can take longer than a frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_lan_set_interfaces(
    lan: Option<&mut musterlist_lan>,
    now_ms: u64,
    addresses: *const c_char,
) -> musterlist_result {
    guard(|| {
        let lan = required(lan, "lan")?;
        let now = Duration::from_millis(now_ms);
        // SAFETY: the header's contract.
        let interfaces = match unsafe { text(addresses, "addresses") }? {
            Some(addresses) => interfaces(addresses)?,
            None => socket::interfaces().map_err(|error| {
                let message = format_args!("cannot list the network interfaces: {error}");
                Failure::new(musterlist_result::System, message)
            })?,
        };
        either!(lan.role, machine => machine.set_interfaces(now, interfaces));
        Ok(())
    })
}

/// Hands it any datagram, with the `source` and `source_length` that recvfrom() gave. Tick next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_lan_receive(
    lan: Option<&mut musterlist_lan>,
    now_ms: u64,
    datagram: *const u8,
    length: usize,
    source: *const sockaddr,
    source_length: usize,
) -> musterlist_result {
    guard(|| {
        let lan = required(lan, "lan")?;
        let now = Duration::from_millis(now_ms);
        // SAFETY: the header's contract.
        let (datagram, source) = unsafe {
            (input::bytes(datagram, length, "datagram")?, input::source(source, source_length)?)
        };
        let arrival = Arrival::from_source(source);
        either!(lan.role, machine => machine.handle_datagram(now, arrival, datagram));
        Ok(())
    })
}

/// Does what is due, and brings the servers up to date; calling it early is harmless. Unless they
/// are NULL, `deadline_ms` is set to when it next has work (UINT64_MAX for never), and `changed`
/// to whether the servers differ from before.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_tick(
    lan: Option<&mut musterlist_lan>,
    now_ms: u64,
    deadline_ms: Option<&mut MaybeUninit<u64>>,
    changed: Option<&mut MaybeUninit<bool>>,
) -> musterlist_result {
    guard(|| {
        let lan = required(lan, "lan")?;
        let now = Duration::from_millis(now_ms);
        either!(lan.role, machine => machine.handle_timeout(now));
        let (deadline, has_changed) = match &mut lan.role {
            Role::Announcer(announcer) => {
                while let Some(event) = announcer.poll_event() {
                    lan.log.push(event);
                }
                (Some(announcer.deadline()), false)
            }
            Role::Browser(browser) => {
                let has_changed = std::iter::from_fn(|| browser.poll_event()).count() > 0;
                if has_changed {
                    lan.heard = browser.servers().cloned().collect();
                    lan.rows = Views::default();
                }
                (browser.deadline(), has_changed)
            }
        };
        if let Some(deadline_ms) = deadline_ms {
            // Rounded up, or a loop that wakes at the deadline would find nothing due, and spin.
            let ms = deadline.and_then(|due| due.as_nanos().div_ceil(1_000_000).try_into().ok());
            deadline_ms.write(ms.unwrap_or(u64::MAX));
        }
        if let Some(changed) = changed {
            changed.write(has_changed);
        }
        Ok(())
    })
}

/// The next datagram to send, or NULL. It lasts until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_next_transmit(
    lan: Option<&mut musterlist_lan>,
) -> *const musterlist_transmit {
    lend(|| {
        let lan = required(lan, "lan")?;
        let transmit = either!(lan.role, machine => machine.poll_transmit());
        lan.outgoing = transmit.map(|transmit| Outgoing {
            to: transmit.to.into(),
            bytes: transmit.bytes.to_vec(),
            view: None,
        });
        Ok(lan.outgoing.as_mut().map(|Outgoing { to, bytes, view }| {
            ptr::from_ref(view.insert(musterlist_transmit {
                datagram: bytes.as_ptr(),
                length: bytes.len(),
                to: to.as_ptr().cast(),
                to_length: to.len() as _,
            }))
        }))
    })
}

/// For an announcer: replaces the beacon. A change goes out within a second.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn musterlist_lan_update(
    lan: Option<&mut musterlist_lan>,
    beacon: *const musterlist_beacon,
) -> musterlist_result {
    guard(|| {
        let Role::Announcer(announcer) = &mut required(lan, "lan")?.role else {
            return Err(Failure::invalid("lan is a browser, which has no beacon to update"));
        };
        // SAFETY: the header's contract.
        let info = announced(&unsafe { input::read(beacon) }?, announcer.info().game)?;
        announcer.update(info).map_err(Failure::invalid)
    })
}

/// For an announcer: the next line for the game's log, such as a refused probe, or NULL. It lasts
/// until the next call. Of lines that nobody reads, the latest 64 are kept.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_next_log(lan: Option<&mut musterlist_lan>) -> *const c_char {
    lend(|| Ok(required(lan, "lan")?.log.next()))
}

/// For a browser: the server at `index` as of the last tick, in the order in which they were
/// found, or NULL past the last one.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_heard(
    lan: Option<&mut musterlist_lan>,
    index: usize,
) -> *const musterlist_lan_server {
    lend(|| {
        let lan = required(lan, "lan")?;
        Ok(lan.heard.get(index).map(|server| lan.rows.heard(index, server)))
    })
}

/// For a browser: searches again. The servers stay meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_refresh(
    lan: Option<&mut musterlist_lan>,
    now_ms: u64,
) -> musterlist_result {
    guard(|| {
        let Role::Browser(browser) = &mut required(lan, "lan")?.role else {
            return Err(Failure::invalid("lan is an announcer, which does not search"));
        };
        browser.refresh(Duration::from_millis(now_ms));
        Ok(())
    })
}

/// Frees an announcer or a browser.
#[unsafe(no_mangle)]
pub extern "C" fn musterlist_lan_free(lan: Option<Box<musterlist_lan>>) {
    drop(lan);
}

impl From<Role> for musterlist_lan {
    fn from(role: Role) -> Self {
        Self {
            role,
            rows: Views::default(),
            heard: Vec::new(),
            outgoing: None,
            log: Log::default(),
        }
    }
}

fn announced(beacon: &musterlist_beacon, game: u32) -> Result<ServerInfo> {
    if beacon.port == 0 {
        return Err(Failure::invalid("beacon.port must be from 1 to 65535"));
    }
    Ok(ServerInfo { game, ..beacon.info()? })
}

fn interfaces(addresses: &str) -> Result<Vec<Interface>> {
    let mut by_index = BTreeMap::<u32, Vec<_>>::new();
    for item in items(Some(addresses)) {
        let (index, address) = item
            .split_once('=')
            .and_then(|(index, address)| Some((index.parse().ok()?, address.parse().ok()?)))
            .ok_or_else(|| not_a("like 2=192.0.2.7/24", item, "addresses"))?;
        by_index.entry(index).or_default().push(address);
    }
    let interface = |(index, addresses)| Interface { index, name: format!("{index}"), addresses };
    Ok(by_index.into_iter().map(interface).collect())
}
