//! Who holds what in an open app.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use musterlist_index::RowId;

use crate::address::SenderCounts;
use crate::entry::Entry;

/// Look-ups that only an open app needs, all derived from its entries.
#[derive(Default)]
pub(crate) struct Owners {
    by_address: HashMap<SocketAddr, RowId>,
    counts: SenderCounts,
    /// By serial, and so oldest first.
    never_passed: BTreeSet<(u32, RowId)>,
}

impl Owners {
    /// The entry at an address and port.
    pub(crate) fn at(&self, address: SocketAddr) -> Option<RowId> {
        self.by_address.get(&address).copied()
    }

    /// The cap that leaves `source` no room, where one sender may host `cap` servers.
    pub(crate) fn reached_cap(&self, source: IpAddr, cap: u32) -> Option<u32> {
        self.counts.reached(source, cap)
    }

    /// The oldest entry that has never passed a probe.
    pub(crate) fn oldest_never_passed(&self) -> Option<RowId> {
        self.never_passed.first().map(|&(_, row_id)| row_id)
    }

    /// Follows a change of one entry.
    pub(crate) fn update(&mut self, row_id: RowId, old: Option<&Entry>, new: Option<&Entry>) {
        let (old, new) = (old.map(Holding::of), new.map(Holding::of));
        if old == new {
            return;
        }
        if let Some(old) = old {
            self.by_address.remove(&old.address);
            self.counts.remove(old.source);
            self.never_passed.remove(&(old.serial, row_id));
        }
        if let Some(new) = new {
            self.by_address.insert(new.address, row_id);
            self.counts.add(new.source);
            if !new.ever_passed {
                self.never_passed.insert((new.serial, row_id));
            }
        }
    }
}

/// The part of an entry that the look-ups depend on. Most heartbeats change none of it.
#[derive(PartialEq)]
struct Holding {
    address: SocketAddr,
    source: IpAddr,
    serial: u32,
    ever_passed: bool,
}

impl Holding {
    fn of(entry: &Entry) -> Self {
        Self {
            address: entry.endpoint.target.game_address(),
            source: entry.owner.source,
            serial: entry.serial,
            ever_passed: entry.endpoint.probing.reachability.ever_passed(),
        }
    }
}
