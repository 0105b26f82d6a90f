//! One app's live servers: their rows in the index, and their lives, owners and checks beside it.
//! No I/O and no clock.

mod check;
mod conditions;
mod rounds;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use check::Check;
use conditions::Owners;
use musterlist_api::admin::LiveServer;
use musterlist_api::{HeartbeatAnswer, Row};
use musterlist_index::{Index, Slot};
use rounds::Phase;
pub(crate) use rounds::{Ticket, UNVERIFIED_PAUSE};
use serde::{Deserialize, Serialize};

use crate::catalog::Rules;
use crate::clock::Moment;
use crate::probe::Target;

/// A heartbeat that passed admission.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) row: Row,
    pub(crate) source: IpAddr,
    pub(crate) query_port: Option<NonZeroU16>,
    /// A hash of all that the rest was made from, the same on every node.
    pub(crate) digest: u64,
}

/// What a row does not say about a live server.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) target: Target,
    pub(crate) source: IpAddr,
    pub(crate) digest: u64,
    pub(crate) check: Check,
    is_full: bool,
    /// New whenever the check starts afresh, so that a late verdict is known as such.
    serial: u32,
    phase: Phase,
    /// When the next round is due in [`Phase::Due`], and otherwise when the last one was.
    round_at: Moment,
}

pub(crate) struct Fleet {
    rules: Arc<Rules>,
    index: Index,
    /// By slot, like `deadlines`.
    entries: Vec<Option<Entry>>,
    /// Apart from the entries, so that looking for the expired reads little memory.
    deadlines: Vec<Moment>,
    due_rounds: BTreeSet<(Moment, Slot)>,
    /// Kept in open apps only.
    owners: Option<Owners>,
    last_serial: u32,
}

impl Listing {
    pub(crate) fn target(&self) -> Target {
        Target { ip: self.row.ip, port: self.row.port, query_port: self.query_port }
    }

    /// What the host is told while its check stands at `check`.
    pub(crate) fn answer(self, rules: &Rules, check: Check, life: Duration) -> HeartbeatAnswer {
        let mode = rules.app.verification;
        HeartbeatAnswer {
            error: false,
            ip: self.row.ip,
            expires_in: life.as_secs().try_into().unwrap_or(u32::MAX),
            verification_mode: mode,
            verified: check.verdict(),
            last_probe_error: check.error(mode, self.target()),
            server_id: self.row.server_id,
        }
    }
}

impl Entry {
    fn address(&self) -> SocketAddr {
        SocketAddr::new(self.target.ip, self.target.port)
    }
}

impl Fleet {
    pub(crate) fn new(rules: Arc<Rules>) -> Self {
        Self {
            owners: rules.app.open.then(Owners::default),
            rules,
            index: Index::default(),
            entries: Vec::new(),
            deadlines: Vec::new(),
            due_rounds: BTreeSet::new(),
            last_serial: 0,
        }
    }

    pub(crate) fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    pub(crate) fn index(&self) -> &Index {
        &self.index
    }

    pub(crate) fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(slot.0 as usize)?.as_ref()
    }

    /// What was put in `slot`, and where its check stands.
    pub(crate) fn listing(&self, slot: Slot) -> Option<(Listing, Check)> {
        let Entry { source, target, digest, check, .. } = *self.entry(slot)?;
        let row = serde_json::from_slice(self.index.json(slot)).ok()?;
        Some((Listing { row, source, query_port: target.query_port, digest }, check))
    }

    pub(crate) fn deadline(&self, slot: Slot) -> Moment {
        self.deadlines[slot.0 as usize]
    }

    /// Every slot that has ever been in use.
    pub(crate) fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.entries.len() as u32).map(Slot)
    }

    /// Creates or replaces an entry, on no conditions.
    pub(crate) fn put(
        &mut self,
        listing: &Listing,
        now: Moment,
        deadline: Moment,
    ) -> (Slot, Check) {
        let entry = self.entry_for(listing, now);
        self.store(listing, entry, now, deadline)
    }

    /// The same for an entry whose check and life are decided elsewhere.
    pub(crate) fn put_shared(&mut self, listing: &Listing, now: Moment, check: Check, due: Moment) {
        let entry = self.entry_for(listing, now).sharing(check, due);
        self.store(listing, entry, now, Moment::NEVER);
    }

    fn entry_for(&mut self, listing: &Listing, now: Moment) -> Entry {
        let known = self.index.slot(&listing.row.server_id);
        let target = listing.target();
        let old = known.and_then(|slot| self.entry(slot).copied());
        Entry {
            source: listing.source,
            digest: listing.digest,
            is_full: !listing.row.has_slots(),
            ..old.filter(|old| old.target == target).unwrap_or_else(|| self.unchecked(target, now))
        }
    }

    fn store(
        &mut self,
        listing: &Listing,
        entry: Entry,
        now: Moment,
        deadline: Moment,
    ) -> (Slot, Check) {
        let slot = self.index.put(&listing.row, entry.check.is_listed(), now.0);
        self.set_entry(slot, Some(entry));
        (slot, self.renew(slot, now, deadline))
    }

    /// All that a heartbeat does when nothing changed. `slot` must be in use.
    pub(crate) fn renew(&mut self, slot: Slot, now: Moment, deadline: Moment) -> Check {
        self.index.touch(slot, now.0);
        self.deadlines[slot.0 as usize] = deadline;
        self.retry_if_unverified(slot, now);
        self.entry(slot).map_or(Check::Waived, |entry| entry.check)
    }

    pub(crate) fn remove(&mut self, slot: Slot) {
        self.set_entry(slot, None);
        self.index.remove(slot);
        self.deadlines[slot.0 as usize] = Moment::NEVER;
    }

    /// Lets no entry expire before `earliest`.
    pub(crate) fn prolong(&mut self, earliest: Moment) {
        self.deadlines.iter_mut().for_each(|deadline| *deadline = earliest.max(*deadline));
    }

    /// The slots whose life has ended. They are removed with [`Fleet::expire`], a few at a time.
    pub(crate) fn overdue(&self, now: Moment) -> Vec<Slot> {
        let deadlines = self.slots().zip(&self.deadlines);
        deadlines.filter(|(_, deadline)| **deadline <= now).map(|(slot, _)| slot).collect()
    }

    /// Removes those of `slots` that have not been renewed meanwhile.
    pub(crate) fn expire(&mut self, slots: &[Slot], now: Moment) {
        for &slot in slots {
            if self.deadline(slot) <= now {
                self.remove(slot);
            }
        }
    }

    /// Removes what `rules` forbid, and checks everything afresh if the mode changed.
    pub(crate) fn set_rules(&mut self, rules: Arc<Rules>, now: Moment) {
        let old = std::mem::replace(&mut self.rules, rules.clone());
        let new_mode = old.app.verification != rules.app.verification;
        let newly_open = rules.app.open && !old.app.open;
        self.owners = self.owners.take().filter(|_| rules.app.open);
        for slot in self.slots() {
            let Some(&entry) = self.entry(slot) else { continue };
            if rules.permit(self.index.id(slot), entry.target.ip, entry.source).is_err() {
                self.remove(slot);
            } else if new_mode {
                let Entry { check, serial, phase, round_at, .. } =
                    self.unchecked(entry.target, now);
                self.set_entry(slot, Some(Entry { check, serial, phase, round_at, ..entry }));
            }
        }
        if newly_open {
            self.assign_owners();
        }
    }

    /// The server in `slot` as its operator sees it.
    pub(crate) fn describe(&self, slot: Slot, now: Moment) -> Option<LiveServer> {
        let entry = self.entry(slot)?;
        let silence = now.since(Moment(self.index.updated_at(slot)));
        Some(LiveServer {
            server: serde_json::from_slice(self.index.json(slot)).ok()?,
            listed: entry.check.is_listed(),
            verified: entry.check.verdict(),
            last_probe_error: entry.check.error(self.rules.app.verification, entry.target),
            source: entry.source,
            query_port: entry.target.query_port.map(NonZeroU16::get),
            seconds_since_heartbeat: silence.as_secs() as u32,
        })
    }

    /// An entry at `target` whose check is only beginning.
    fn unchecked(&mut self, target: Target, now: Moment) -> Entry {
        let check = Check::new(self.rules.app.verification, target.ip);
        self.last_serial = self.last_serial.wrapping_add(1);
        Entry {
            target,
            source: target.ip,
            digest: 0,
            check,
            is_full: false,
            serial: self.last_serial,
            phase: if check == Check::Pending { Phase::Due } else { Phase::Idle },
            round_at: now,
        }
    }

    /// The one place where entries change, so that all that is derived from them stays true.
    fn set_entry(&mut self, slot: Slot, entry: Option<Entry>) {
        let position = slot.0 as usize;
        if position >= self.entries.len() {
            self.entries.resize(position + 1, None);
            self.deadlines.resize(position + 1, Moment::NEVER);
        }
        let old = std::mem::replace(&mut self.entries[position], entry);
        let due = |entry: Option<Entry>| {
            entry.filter(|entry| entry.phase == Phase::Due).map(|entry| (entry.round_at, slot))
        };
        if due(old) != due(entry) {
            due(old).inspect(|round| _ = self.due_rounds.remove(round));
            self.due_rounds.extend(due(entry));
        }
        if let Some(owners) = &mut self.owners {
            old.inspect(|old| owners.remove(slot, old));
            entry.inspect(|entry| owners.add(slot, entry));
        }
        if let (Some(old), Some(entry)) = (old, entry)
            && old.check.is_listed() != entry.check.is_listed()
        {
            self.index.set_listed(slot, entry.check.is_listed());
        }
    }
}
