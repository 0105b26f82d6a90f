//! The machine's interfaces, now and as they change.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use getifaddrs::{InterfaceFlags, getifaddrs};
use ipnet::IpNet;

use crate::Interface;

pub(super) const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// The interfaces that are up and have an address, in the order of their indices.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let mut interfaces = BTreeMap::<u32, Interface>::new();
    for entry in getifaddrs()?.filter(|entry| entry.flags.contains(InterfaceFlags::RUNNING)) {
        let (Some(index), Some(ip)) = (entry.index, entry.address.ip_addr()) else { continue };
        // A netmask that the system did not report can read as /0, which would put everyone on-link.
        let subnet = entry.address.netmask().and_then(|mask| IpNet::with_netmask(ip, mask).ok());
        let subnet = subnet.filter(|subnet| subnet.prefix_len() > 0).unwrap_or(IpNet::from(ip));
        // Windows keeps the name that its users know in the description.
        #[cfg(windows)]
        let name = entry.description;
        #[cfg(not(windows))]
        let name = entry.name;
        let new = Interface { index, name, addresses: Vec::new() };
        interfaces.entry(index).or_insert(new).addresses.push(subnet);
    }
    Ok(interfaces.into_values().collect())
}

/// Lists the interfaces on a thread of its own, because a system may take longer over that than a
/// game's frame lasts.
#[derive(Debug)]
pub(super) struct InterfaceWatcher {
    /// Never locked. The mutex only makes the watcher `Sync`, which a receiver is not.
    changes: Mutex<Receiver<Vec<Interface>>>,
    stop: SyncSender<()>,
    thread: Option<JoinHandle<()>>,
}

impl InterfaceWatcher {
    /// The first change is the present list, and is ready at once.
    pub(super) fn start() -> io::Result<Self> {
        let (sender, changes) = mpsc::sync_channel(1);
        let (stop, stopped) = mpsc::sync_channel(1);
        // Windows fails the call when it has no address at all. Loopback and the targets work without
        // the list, and it is asked for again each second.
        let mut last_sent = interfaces().unwrap_or_default();
        let _ = sender.try_send(last_sent.clone());
        let thread = thread::Builder::new().name("musterlist-lan".into()).spawn(move || {
            while stopped.recv_timeout(SCAN_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Ok(present) = interfaces()
                    && present != last_sent
                    && sender.try_send(present.clone()).is_ok()
                {
                    last_sent = present;
                }
            }
        })?;
        Ok(Self { changes: Mutex::new(changes), stop, thread: Some(thread) })
    }

    pub(super) fn change(&mut self) -> Option<Vec<Interface>> {
        self.changes.get_mut().ok()?.try_recv().ok()
    }
}

impl Drop for InterfaceWatcher {
    /// Joins the thread, so that a game may unload the library afterwards.
    fn drop(&mut self) {
        let _ = self.stop.try_send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

#[test]
fn loopback_is_listed_with_its_subnet() {
    let mut subnets = interfaces().unwrap().into_iter().flat_map(|interface| interface.addresses);
    assert!(subnets.any(|subnet| subnet.to_string() == "127.0.0.1/8"));
}
