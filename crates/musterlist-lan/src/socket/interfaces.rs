//! The machine's interfaces, now and as they change.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use if_addrs::IfAddr;
use ipnet::IpNet;

use crate::Interface;

pub(super) const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// The interfaces that are up and have an address, in the order of their indices.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let mut interfaces = BTreeMap::<u32, Interface>::new();
    for entry in if_addrs::get_if_addrs()?.into_iter().filter(if_addrs::Interface::is_oper_up) {
        let prefix = match &entry.addr {
            IfAddr::V4(v4) => v4.prefixlen,
            IfAddr::V6(v6) => v6.prefixlen,
        };
        // A netmask that the system did not report reads as /0, which would put everyone on-link.
        let address = match prefix {
            0 => Ok(IpNet::from(entry.ip())),
            _ => IpNet::new(entry.ip(), prefix),
        };
        if let (Some(index), Ok(address)) = (entry.index, address) {
            let new = Interface { index, name: entry.name, addresses: Vec::new() };
            interfaces.entry(index).or_insert(new).addresses.push(address);
        }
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
        let mut last_sent = interfaces()?;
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
