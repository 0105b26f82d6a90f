//! The state machine, with every rule that depends on what is live.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::ops::Bound;
use std::time::Duration;

use musterlist_api::VerificationMode;
use musterlist_api::admin::LiveServer;
use musterlist_index::{Index, RowId};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::command::{Command, Event, Outcome, Removal, Reply};
use crate::entry::{Endpoint, Entry, Owner};
use crate::listing::{Acceptance, Listing};
use crate::moment::Moment;
use crate::probe::{DueProbe, Lease, ProbeFailure, Probing, Reachability};
use crate::rules::Rules;
use crate::snapshot::{RegistryState, SavedEntry};
use crate::table::Table;
use crate::violation::Violation;

/// How many entries one tick expires, and how many it sweeps. Each takes a fraction of a
/// microsecond, since the index only marks a row and compacts it later. Nodes that differed in this
/// number would drift apart, so it is one of the rules.
const ENTRIES_A_TICK: usize = 1024;
/// A command other than a tick marks at most this many rows, and compacts as many.
const COMPACTED_A_COMMAND: usize = 3;

/// One app's live servers.
///
/// # Calling contract
///
/// 1. Give every change to [`apply`](Self::apply), with a time that never runs backwards.
/// 2. Apply [`Command::Tick`] whenever [`next_tick`](Self::next_tick) has come. No command does
///    work in proportion to the fleet, so a mass expiry or a sweep takes many ticks in a row.
/// 3. Claim the rounds in [`due_probes`](Self::due_probes), run them, and apply their verdicts.
/// 4. Call [`compact`](Self::compact) while the index [needs it](Index::needs_compaction).
///
/// Only `apply` changes what a registry decides or shows. What it decides depends on its commands
/// and their times alone, and never on a row id or on the order of a hash table. So a registry
/// that was restored from a snapshot goes on exactly as the one that it was taken from.
pub struct Registry {
    rules: Rules,
    state: RegistryState,
    table: Table,
    /// The events of the command that is being applied.
    events: Vec<Event>,
}

/// Changes.
impl Registry {
    /// An app with no servers.
    pub fn new(rules: Rules) -> Self {
        let mut state = RegistryState::new(rules.app.verification, Moment(0));
        state.open_since = rules.app.open.then_some(0);
        Restorer::new(rules, state).finish()
    }

    /// Makes the change that `command` asks for at the time `now`, unless that breaks a rule.
    pub fn apply(&mut self, now: Moment, command: &Command) -> Outcome {
        // A cluster gives many commands one time. Each gets a microsecond of its own, so that
        // heartbeats keep their order and no two leases end together.
        self.state.now = now.max(self.state.now + Duration::from_micros(1));
        let result = match command {
            Command::Put { listing, life } => self.put(listing, *life),
            Command::Renew { server_id, source, digest, life } => Ok(match self.live(server_id) {
                Some((row_id, entry)) if entry.is_unchanged_by(*source, *digest) => {
                    self.renew(row_id, entry, *life)
                }
                _ => Reply::ListingNeeded,
            }),
            Command::Delist { server_id, source } => self.delist(server_id, *source),
            Command::ClaimProbe { server_id } => {
                Ok(self.claim_probe(server_id).map_or(Reply::Absent, Reply::Claimed))
            }
            Command::Verdict { server_id, lease_end, failure, jitter } => {
                Ok(self.finish_probe(server_id, *lease_end, *failure, *jitter))
            }
            Command::Tick => {
                self.expire();
                self.sweep();
                Ok(Reply::Done)
            }
            Command::Resume { grace } => {
                self.state.grace_until = self.state.grace_until.max(self.state.now + *grace);
                Ok(Reply::Done)
            }
            Command::SetRules(rules) => {
                self.set_rules(rules.clone());
                self.sweep();
                Ok(Reply::Done)
            }
        };
        self.table.compact(COMPACTED_A_COMMAND);
        Outcome { result, events: std::mem::take(&mut self.events) }
    }

    /// Finishes the index's work on up to `rows` rows that were removed, hidden or shown. Queries
    /// have treated them so since their command, and only get quicker.
    pub fn compact(&mut self, rows: usize) {
        self.table.compact(rows);
    }

    /// Forgets every server. It reads none of them, so it is safe after a panic in `apply`.
    pub fn clear(&mut self) {
        self.table.clear();
        self.table.reset_owners(self.state.open_since);
        self.state.swept_to = None;
        self.events.clear();
    }

    fn put(&mut self, listing: &Listing, life: Duration) -> Result<Reply, Violation> {
        let known = self.live(&listing.row.server_id);
        if let Some((row_id, entry)) = known
            && entry.is_unchanged_by(listing.source, listing.digest)
        {
            return Ok(self.renew(row_id, entry, life));
        }
        for row_id in self.find_room(listing, known)? {
            self.remove(row_id, Removal::Displaced);
        }
        let (now, target) = (self.state.now, listing.target());
        // What probes have shown holds only for the address and ports that they were sent to.
        let old = known.map(|(_, entry)| entry).filter(|entry| entry.endpoint.target == target);
        let (probing, serial) = match old {
            Some(old) => (old.endpoint.probing.after_heartbeat(now), old.serial),
            None => self.start_probing(target.ip),
        };
        let entry = Entry {
            owner: Owner { source: listing.source },
            endpoint: Endpoint { target, probing, expires_at: now + life },
            digest: listing.digest,
            heard_at: now,
            is_full: !listing.row.has_slots(),
            serial,
            revision: self.state.revision,
        };
        self.table.put(known.map(|(row_id, _)| row_id), &listing.row, entry);
        let previous_address = known.map(|(_, entry)| entry.endpoint.target.game_address());
        Ok(self.accepted(&entry, previous_address.filter(|&old| old != target.game_address())))
    }

    /// All that a heartbeat does when nothing has changed.
    fn renew(&mut self, row_id: RowId, mut entry: Entry, life: Duration) -> Reply {
        let now = self.state.now;
        entry.heard_at = now;
        entry.endpoint.expires_at = now + life;
        entry.endpoint.probing = entry.endpoint.probing.after_heartbeat(now);
        self.table.update(row_id, entry);
        self.accepted(&entry, None)
    }

    fn accepted(&mut self, entry: &Entry, previous_address: Option<SocketAddr>) -> Reply {
        let probing = entry.endpoint.probing;
        if probing.due_at() == Some(self.state.now) {
            self.events.push(Event::ProbeDue);
        }
        let (mode, reachability) = (self.state.mode, probing.reachability);
        Reply::Accepted(Acceptance { mode, reachability, previous_address })
    }

    /// Whether `listing` may be stored, and which other entries have to go for it. `known` is the
    /// entry that has its id.
    fn find_room(
        &self,
        listing: &Listing,
        known: Option<(RowId, Entry)>,
    ) -> Result<Vec<RowId>, Violation> {
        let Listing { row, source, .. } = listing;
        self.rules.permit(&row.server_id, row.ip, *source)?;
        if known.is_some_and(|(_, entry)| !self.may_change(&entry, *source)) {
            return Err(Violation::NotOwner);
        }

        // A host that restarts under a new id, or takes a new address, succeeds its own old entry.
        // It needs no more room than it had, so no cap refuses it.
        let owners = self.table.owners();
        let at_address = owners.and_then(|owners| owners.at(row.address()));
        let former = listing.moved_from.and_then(|address| self.table.find(&address.to_string()));
        let former = former.filter(|(_, entry)| entry.owner.is(*source)).map(|(row_id, _)| row_id);
        let mut succeeded: Vec<RowId> = at_address.into_iter().chain(former).collect();
        succeeded.dedup();
        if let Some((own_row, _)) = known {
            succeeded.retain(|&row_id| row_id != own_row);
            return Ok(succeeded);
        }
        if !succeeded.is_empty() {
            return Ok(succeeded);
        }

        if let Some(owners) = owners
            && let Some(cap) = owners.reached_cap(*source, self.rules.address_cap(*source))
        {
            return Err(Violation::AddressCap(cap));
        }
        let (counts, cap) = (self.index().counts(), self.rules.app.max_servers);
        if counts.listed + counts.hidden < cap {
            return Ok(Vec::new());
        }
        // Anyone can fill an open app with servers that do not exist, so those give way.
        match owners.and_then(|owners| owners.oldest_never_passed()) {
            Some(oldest) => Ok(vec![oldest]),
            None => Err(Violation::AppCap(cap)),
        }
    }

    /// In a closed app the token is the secret, so its holder may change any entry.
    fn may_change(&self, entry: &Entry, source: IpAddr) -> bool {
        !self.rules.app.open || entry.owner.is(source)
    }

    fn delist(&mut self, server_id: &str, source: IpAddr) -> Result<Reply, Violation> {
        let Some((row_id, entry)) = self.live(server_id) else { return Ok(Reply::Absent) };
        if !self.may_change(&entry, source) {
            return Err(Violation::NotOwner);
        }
        self.remove(row_id, Removal::Delisted);
        Ok(Reply::Done)
    }

    fn remove(&mut self, row_id: RowId, cause: Removal) {
        self.table.remove(row_id);
        self.events.push(Event::Removed(cause));
    }

    /// The probing and the serial of a server of which nothing is known.
    fn start_probing(&mut self, ip: IpAddr) -> (Probing, u32) {
        self.state.last_serial = self.state.last_serial.wrapping_add(1);
        (Probing::new(self.state.mode, ip, self.state.now), self.state.last_serial)
    }

    fn claim_probe(&mut self, server_id: &str) -> Option<Lease> {
        if self.rules.app.disabled {
            return None;
        }
        let (row_id, mut entry) = self.live(server_id)?;
        let (probing, end) = entry.endpoint.probing.claim(self.state.now)?;
        entry.endpoint.probing = probing;
        self.table.update(row_id, entry);
        Some(Lease { mode: self.state.mode, target: entry.endpoint.target, end })
    }

    fn finish_probe(
        &mut self,
        server_id: &str,
        lease_end: Moment,
        failure: Option<ProbeFailure>,
        jitter: u16,
    ) -> Reply {
        // A server that has moved, or an app with a new mode, has started probing afresh, so a
        // verdict on the old address or by the old mode finds no lease.
        let awaited = |(_, entry): &(RowId, Entry)| entry.endpoint.probing.awaits(lease_end);
        let Some((row_id, mut entry)) = self.live(server_id).filter(awaited) else {
            return Reply::Absent;
        };
        let probing = entry.endpoint.probing;
        // A full ENet server ignores new connections, so its silence says nothing.
        let is_excused = self.state.mode == VerificationMode::Enet
            && failure == Some(ProbeFailure::Silence)
            && entry.is_full
            && probing.reachability.is_reachable();
        let reachability = match is_excused {
            true => probing.reachability,
            false => probing.reachability.after_round(failure),
        };
        entry.endpoint.probing = probing.after_round(reachability, self.state.now, jitter);
        self.table.update(row_id, entry);
        Reply::Done
    }

    fn expire(&mut self) {
        for _ in 0..ENTRIES_A_TICK {
            match self.next_expiry() {
                Some((at, row_id)) if at <= self.state.now => self.remove(row_id, Removal::Expired),
                _ => return,
            }
        }
    }

    fn next_expiry(&self) -> Option<(Moment, RowId)> {
        let &(expires_at, _, row_id) = self.table.expiries().first()?;
        Some((expires_at.max(self.state.grace_until), row_id))
    }

    /// Reads no entry. The sweep does that, and `live` does it sooner for an entry that is used.
    fn set_rules(&mut self, rules: Rules) {
        let state = &mut self.state;
        let has_new_mode = rules.app.verification != state.mode;
        let has_new_access = rules.app.open != state.open_since.is_some();
        if has_new_mode || has_new_access {
            state.revision = state.revision.saturating_add(1);
        }
        if has_new_mode {
            state.mode = rules.app.verification;
            state.mode_since = state.revision;
        }
        if has_new_access {
            state.open_since = rules.app.open.then_some(state.revision);
            self.table.reset_owners(state.open_since);
        }
        // No id is empty, so this is before all of them.
        state.swept_to = Some(String::new());
        self.rules = rules;
    }

    /// Goes through the entries in the order of their ids, which is the same on all nodes.
    fn sweep(&mut self) {
        let Some(swept_to) = self.state.swept_to.take() else { return };
        let batch: Vec<RowId> = self.index().rows_after(&swept_to).take(ENTRIES_A_TICK).collect();
        if let Some(&last) = batch.get(ENTRIES_A_TICK - 1) {
            self.state.swept_to = Some(self.index().server_id(last).to_owned());
        }
        for row_id in batch {
            self.enforce_rules(row_id);
        }
    }

    /// The entry with this id, as it is under the rules in force. A command never sees one that
    /// the sweep has yet to reach.
    fn live(&mut self, server_id: &str) -> Option<(RowId, Entry)> {
        let row_id = self.index().row_id(server_id)?;
        if self.is_sweeping() {
            self.enforce_rules(row_id);
        }
        Some((row_id, *self.table.get(row_id)?))
    }

    /// Brings one entry in line with the rules, or removes it.
    fn enforce_rules(&mut self, row_id: RowId) {
        let Some(mut entry) = self.table.get(row_id).copied() else { return };
        let (server_id, target) = (self.index().server_id(row_id), entry.endpoint.target);
        if self.rules.permit(server_id, target.ip, entry.owner.source).is_err() {
            return self.remove(row_id, Removal::Forbidden);
        }
        if entry.revision == self.state.revision {
            return;
        }
        // A closed app lets servers share an address and port. Once it is open, the one that was
        // heard last stays.
        let rival = self.table.owners().and_then(|owners| owners.at(target.game_address()));
        if let Some(rival) = rival.filter(|&rival| rival != row_id) {
            if self.table.get(rival).is_some_and(|rival| rival.heard_at > entry.heard_at) {
                return self.remove(row_id, Removal::Displaced);
            }
            self.remove(rival, Removal::Displaced);
        }
        if entry.revision < self.state.mode_since {
            (entry.endpoint.probing, entry.serial) = self.start_probing(target.ip);
        }
        entry.revision = self.state.revision;
        self.table.update(row_id, entry);
    }
}

/// Questions.
impl Registry {
    /// The rules in force.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The rows, for queries.
    pub fn index(&self) -> &Index {
        self.table.index()
    }

    /// When a [`Command::Tick`] will next have work to do.
    pub fn next_tick(&self) -> Moment {
        if self.is_sweeping() {
            return self.state.now;
        }
        self.next_expiry().map_or(Moment::NEVER, |(at, _)| at)
    }

    /// Whether some entries have yet to be brought in line with the last change of the rules.
    pub fn is_sweeping(&self) -> bool {
        self.state.swept_to.is_some()
    }

    /// When the first round of probes is due.
    pub fn next_probe(&self) -> Moment {
        match self.table.probes().first() {
            Some(&(at, ..)) if !self.rules.app.disabled => at,
            _ => Moment::NEVER,
        }
    }

    /// The rounds that are due by `now`, oldest first, and only those `after` this
    /// [order](DueProbe::order) if one is given.
    pub fn due_probes(
        &self,
        now: Moment,
        after: Option<(Moment, u32)>,
    ) -> impl Iterator<Item = DueProbe> {
        let start = match after {
            Some((at, serial)) => Bound::Excluded((at, serial, RowId(u32::MAX))),
            None => Bound::Unbounded,
        };
        let timers = self.table.probes().range((start, Bound::Unbounded));
        let due = timers.take_while(move |&&(at, ..)| at <= now && !self.rules.app.disabled);
        due.filter_map(|&(at, serial, row_id)| {
            let Endpoint { target, probing, .. } = self.table.get(row_id)?.endpoint;
            let is_first = probing.reachability == Reachability::Pending;
            let server_id = self.index().server_id(row_id).to_owned();
            Some(DueProbe { server_id, ip: target.ip, is_first, order: (at, serial) })
        })
    }

    /// Whether a round of this server is due by `now`, so that a claim might get it.
    pub fn is_probe_due(&self, server_id: &str, now: Moment) -> bool {
        let entry = self.table.find(server_id).map(|(_, entry)| entry);
        entry.is_some_and(|entry| entry.endpoint.probing.claim(now).is_some())
    }

    /// Whether `listing` is the stored one, so that a [`Command::Renew`] would do.
    pub fn holds(&self, listing: &Listing) -> bool {
        let known = self.table.find(&listing.row.server_id);
        known.is_some_and(|(_, entry)| entry.is_unchanged_by(listing.source, listing.digest))
    }

    /// The rule for which `listing` would be refused, if any. Nothing changes.
    pub fn would_accept(&self, listing: &Listing) -> Result<(), Violation> {
        self.find_room(listing, self.table.find(&listing.row.server_id)).map(drop)
    }

    /// A live server as its operator sees it at `now`.
    pub fn describe(&self, row_id: RowId, now: Moment) -> Option<LiveServer> {
        let entry = self.table.get(row_id)?;
        let Endpoint { target, probing, .. } = entry.endpoint;
        Some(LiveServer {
            server: serde_json::from_slice(self.index().json(row_id)).ok()?,
            listed: entry.is_listed(),
            verified: probing.reachability.verdict(),
            last_probe_error: probing.reachability.error(self.state.mode, target),
            source: entry.owner.source,
            query_port: target.query_port.map(NonZeroU16::get),
            seconds_since_heartbeat: now.since(entry.heard_at).as_secs() as u32,
        })
    }

    /// A hash of the state and of every entry, which is kept up to date and so costs little. Two
    /// registries of one app that have applied the same commands have the same, on any machine.
    pub fn hash(&self) -> u64 {
        let public_id = self.rules.app.public_id.as_bytes();
        self.state.hash(xxh3_64_with_seed(public_id, self.table.hash()))
    }
}

/// Snapshots. One shows the registry as it was at its start, however many commands are applied
/// while it is read, and no call takes long.
impl Registry {
    /// Starts a snapshot in place of any other, and returns its first part.
    pub fn begin_snapshot(&mut self) -> RegistryState {
        self.table.begin_snapshot();
        self.state.clone()
    }

    /// Up to `most` more of the snapshot's entries, in no particular order. An empty list is its
    /// end, and `None` means that it was lost to [`clear`](Self::clear) or has been ended.
    pub fn read_snapshot(&mut self, most: usize) -> Option<Vec<SavedEntry<Box<RawValue>>>> {
        self.table.read_snapshot(most)
    }

    /// Frees what is kept for the snapshot, whether or not all of it was read.
    pub fn end_snapshot(&mut self) {
        self.table.end_snapshot();
    }
}

/// Builds a registry from a snapshot.
pub struct Restorer(Registry);

impl Restorer {
    /// Starts from a snapshot's first part. If `rules` may be newer than the snapshot, apply
    /// [`Command::SetRules`] to the finished registry.
    pub fn new(rules: Rules, state: RegistryState) -> Self {
        let mut table = Table::default();
        table.reset_owners(state.open_since);
        Self(Registry { rules, state, table, events: Vec::new() })
    }

    /// Adds one of the snapshot's entries.
    pub fn add(&mut self, saved: SavedEntry) {
        let (row, entry) = saved.into_parts();
        self.0.table.put(None, &row, entry);
    }

    /// Adds a server from a store that kept only its last heartbeat and what probes had shown.
    pub fn add_listing(
        &mut self,
        listing: &Listing,
        heard_at: Moment,
        life: Duration,
        reachability: Reachability,
    ) {
        let registry = &mut self.0;
        let (_, serial) = registry.start_probing(listing.row.ip);
        // The digest is as good as a random number for spreading the rounds.
        let probing = Probing::spread(reachability, registry.state.now, listing.digest as u16);
        let entry = Entry {
            owner: Owner { source: listing.source },
            endpoint: Endpoint { target: listing.target(), probing, expires_at: heard_at + life },
            digest: listing.digest,
            heard_at,
            is_full: !listing.row.has_slots(),
            serial,
            revision: registry.state.revision,
        };
        registry.table.put(None, &listing.row, entry);
    }

    /// The registry, once every entry has been added.
    pub fn finish(self) -> Registry {
        self.0
    }
}
