//! The conditions of a write that depend on what else is listed: caps and ownership.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use musterlist_index::Slot;

use super::{Check, Entry, Fleet, Listing};
use crate::address::{self, Tally};
use crate::clock::Moment;
use crate::refusal::Refusal;

/// Who holds what in an open app.
#[derive(Default)]
pub(super) struct Owners {
    rows_by_address: HashMap<SocketAddr, Slot>,
    counts: Tally,
    /// Oldest first.
    never_passed: BTreeSet<(u32, Slot)>,
}

impl Fleet {
    /// Creates or replaces an entry, if the conditions allow.
    pub(crate) fn commit(
        &mut self,
        listing: &Listing,
        now: Moment,
        deadline: Moment,
    ) -> Result<Check, Refusal> {
        let known = self.index.slot(&listing.row.server_id);
        // The source is compared in full, so that a forged digest cannot get past ownership.
        let same = |entry: &Entry| (entry.digest, entry.source) == (listing.digest, listing.source);
        if let Some(slot) = known.filter(|&slot| self.entry(slot).is_some_and(same)) {
            return Ok(self.renew(slot, now, deadline));
        }
        if let Some(displaced) = self.room_for(listing)? {
            self.remove(displaced);
        }
        Ok(self.put(listing, now, deadline).1)
    }

    /// Whether `listing` would be accepted, and which entry would have to go for it.
    pub(crate) fn room_for(&self, listing: &Listing) -> Result<Option<Slot>, Refusal> {
        let Listing { row, source, .. } = listing;
        // Admission has done this, but a ban may have come since.
        self.rules.permit(&row.server_id, row.ip, *source)?;
        let known = self.owned_by(&row.server_id, *source)?;
        let owners = self.owners.as_ref();
        let at_address = owners.and_then(|owners| owners.rows_by_address.get(&row.address()));
        if known.is_some() || at_address.is_some() {
            return Ok(at_address.copied().filter(|&slot| Some(slot) != known));
        }
        let reached =
            |owners: &Owners| owners.counts.reached(*source, self.rules.address_cap(*source));
        if let Some(cap) = owners.and_then(reached) {
            return Err(Refusal::AddressCap(cap));
        }
        let (counts, cap) = (self.index.counts(), self.rules.app.max_servers);
        if counts.listed + counts.hidden < cap {
            return Ok(None);
        }
        let oldest = owners.and_then(|owners| owners.never_passed.first());
        oldest.map(|&(_, slot)| Some(slot)).ok_or(Refusal::AppCap(cap))
    }

    /// Removes the server `id` for `source`, and says whether there was one.
    pub(crate) fn delist(&mut self, id: &str, source: IpAddr) -> Result<bool, Refusal> {
        Ok(self.owned_by(id, source)?.inspect(|&slot| self.remove(slot)).is_some())
    }

    /// The slot of `id`, unless it is another's in an open app.
    fn owned_by(&self, id: &str, source: IpAddr) -> Result<Option<Slot>, Refusal> {
        let slot = self.index.slot(id);
        let entry = slot.filter(|_| self.rules.app.open).and_then(|slot| self.entry(slot));
        match entry {
            Some(entry) if address::sender(entry.source) != address::sender(source) => {
                Err(Refusal::NotOwner)
            }
            _ => Ok(slot),
        }
    }

    /// Starts the bookkeeping of an app that was closed, where rows could share an address.
    pub(super) fn assign_owners(&mut self) {
        let mut owners = Owners::default();
        for slot in self.slots() {
            match self.entry(slot) {
                Some(entry) if owners.rows_by_address.contains_key(&entry.address()) => {
                    self.remove(slot);
                }
                Some(entry) => owners.add(slot, entry),
                None => {}
            }
        }
        self.owners = Some(owners);
    }
}

impl Owners {
    pub(super) fn add(&mut self, slot: Slot, entry: &Entry) {
        self.rows_by_address.insert(entry.address(), slot);
        self.counts.add(entry.source);
        if !entry.check.ever_passed() {
            self.never_passed.insert((entry.serial, slot));
        }
    }

    pub(super) fn remove(&mut self, slot: Slot, entry: &Entry) {
        if self.rows_by_address.get(&entry.address()) == Some(&slot) {
            self.rows_by_address.remove(&entry.address());
        }
        self.counts.remove(entry.source);
        self.never_passed.remove(&(entry.serial, slot));
    }
}
