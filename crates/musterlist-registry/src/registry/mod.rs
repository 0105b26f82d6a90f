//! The state machine, with every rule that depends on what is live.

pub(crate) mod restorer;
pub(crate) mod survey;
mod sweep;

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::ops::Bound;
use std::time::Duration;

use musterlist_api::admin::{LiveServer, Token};
use musterlist_api::{Family, JoinCode, VerificationMode};
use musterlist_index::{Index, RowId};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::command::{Command, Event, Outcome, Removal, Reply, ServerChoice};
use crate::entry::{Endpoint, Entry};
use crate::listing::{Acceptance, Listing, NO_DIGEST};
use crate::moment::Moment;
use crate::probe::{DueProbe, Lease, Probe, ProbeFailure, Probing, Reachability};
use crate::reservation::{Admission, Arrival, Reservation, SeatRequest};
use crate::reservations::Reservations;
use crate::room::Room;
use crate::rules::Rules;
use crate::sender::{Sender, TokenMark};
use crate::snapshot::{RegistryState, SavedEntry};
use crate::table::Table;
use crate::violation::Violation;

/// How many entries one tick expires, and how many it sweeps. Each takes a fraction of a
/// microsecond, since the index only marks a row and compacts it later. Nodes that differed in this
/// number would drift apart, so it is one of the rules.
const ENTRIES_A_TICK: usize = 1024;
/// An entry with two addresses counts as this many, since its row may have to be written anew.
const WEIGHT_OF_TWO_ADDRESSES: usize = 16;
/// How many holds one tick ends or forgets, and how many a request for seats does first, so that it
/// is seldom refused for a hold that is overdue.
const HOLDS_A_TICK: usize = 512;
const HOLDS_A_REQUEST: usize = 32;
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
    reservations: Reservations,
    /// The events of the command that is being applied.
    events: Vec<Event>,
}

/// Changes.
impl Registry {
    /// An app with no servers.
    pub fn new(rules: Rules) -> Self {
        let state = RegistryState { is_open: rules.app.open, ..RegistryState::new(Moment(0)) };
        Self::empty(rules, state, Table::default())
    }

    fn empty(rules: Rules, state: RegistryState, mut table: Table) -> Self {
        table.reset_owners(state.open_since());
        Self { rules, state, table, reservations: Reservations::default(), events: Vec::new() }
    }

    /// Makes the change that `command` asks for at the time `now`, unless that breaks a rule.
    pub fn apply(&mut self, now: Moment, command: &Command) -> Outcome {
        // A cluster gives many commands one time. Each gets a microsecond of its own, so that
        // heartbeats keep their order and no two leases end together.
        self.state.now = now.max(self.state.now + Duration::from_micros(1));
        let result = match command {
            Command::Put { listing, life, random } => self.put(listing, *life, *random),
            Command::Renew { server_id, sender, digest, life } => {
                let known = self.live(server_id);
                let renewed = known.and_then(|row_id| self.renew(row_id, *sender, *digest, *life));
                Ok(renewed.unwrap_or(Reply::ListingNeeded))
            }
            Command::Delist { server_id, sender } => self.delist(server_id, *sender),
            Command::ClaimProbe { server_id, family } => {
                Ok(self.claim_probe(server_id, *family).map_or(Reply::Absent, Reply::Claimed))
            }
            Command::Verdict { server_id, lease_end, failure, jitter } => Ok(self
                .finish_probe(server_id, *lease_end, *failure, *jitter)
                .unwrap_or(Reply::Absent)),
            Command::Reserve { request, server } => self.reserve(request, server),
            Command::Release { id, requester } => Ok(done_if(self.reservations.release(
                id,
                requester,
                self.state.now,
                &mut self.table,
            ))),
            Command::Admit(arrival) => {
                self.live(&arrival.server_id);
                Ok(done_if(self.reservations.admit(arrival, self.state.now, &mut self.table)))
            }
            Command::Tick => {
                self.expire();
                self.reservations.tidy(self.state.now, HOLDS_A_TICK, &mut self.table);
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

    /// Forgets every server and hold. It reads none of them, so it is safe after a panic in `apply`.
    pub fn clear(&mut self) {
        self.table.clear();
        self.reservations = Reservations::default();
        self.table.reset_owners(self.state.open_since());
        self.state.swept_to = None;
        self.events.clear();
    }

    fn put(&mut self, listing: &Listing, life: Duration, random: u64) -> Result<Reply, Violation> {
        let known = self.live(&listing.row.server_id);
        let renewable = known.filter(|_| !listing.options.reprobe);
        let renewed =
            renewable.and_then(|row_id| self.renew(row_id, listing.sender, listing.digest, life));
        if let Some(reply) = renewed {
            return Ok(reply);
        }
        let family = Family::of(listing.row.ip);
        let room = Room::find(listing, known, &self.table, &self.rules)?;
        for row_id in room.displaced {
            self.remove(row_id, Removal::Displaced);
        }
        if let Some(row_id) = room.narrowed {
            self.remove_endpoint(row_id, family, Removal::Displaced);
        }

        let now = self.state.now;
        let old = room.own.map(|row_id| self.table.entry(row_id).clone());
        // What probes have shown holds only for the mode, URL, address and ports that they had.
        let probed_alike = old
            .as_ref()
            .filter(|old| old.mode == room.mode && old.url() == listing.row.url.as_deref());
        let unmoved = probed_alike
            .and_then(|old| old.endpoint(family))
            .filter(|old| old.target == listing.target())
            .filter(|old| old.is_reachable() || !listing.options.reprobe);
        let mut endpoint = self.new_endpoint(listing, room.mode, now + life);
        if let Some(unmoved) = unmoved {
            endpoint.probing = unmoved.probing.after_heartbeat(now);
            endpoint.serial = unmoved.serial;
        }
        let number = old.as_ref().map_or_else(|| self.next_entry_number(), |old| old.number);
        let mut entry = Entry::new(number, listing, room.mode, endpoint, now, self.state.revision);
        entry.held = old.as_ref().map_or(0, |old| old.held);

        // With the entry's own secret, an address of the other family stays beside this one. A relayed
        // row never has one, since it would be the home's.
        let own = old.as_ref().filter(|old| {
            old.has_secret_of(listing.sender) && old.relay_lease().is_none() && !listing.row.relayed
        });
        let kept =
            own.and_then(|own| own.endpoints().find(|other| other.family() != family).copied());
        if let Some(mut other) = kept {
            if other.digest != listing.digest {
                other.digest = NO_DIGEST;
            }
            if probed_alike.is_none() {
                self.probe_afresh(&mut other, room.mode);
            }
            entry.set_endpoint(other);
        }

        let join_code = old.as_ref().and_then(Entry::join_code);
        let fresh_code =
            || (!listing.visibility.is_public()).then(|| self.unused_join_code(random));
        if let Some(code) = join_code.or_else(fresh_code) {
            entry.set_join_code(code);
        }

        let replaced = old
            .and_then(|old| old.endpoint(family).or(kept.is_none().then(|| *old.main_endpoint())));
        let previous_address = replaced.map(|replaced| replaced.target.game_address());
        let has_moved = |previous: &SocketAddr| *previous != listing.row.address();
        let reply = self.accepted(&entry, &endpoint, previous_address.filter(has_moved));
        self.table.put(room.own, &listing.row, entry);
        self.reservations.set_seated(number, &listing.seated, listing.row.players, &mut self.table);
        Ok(reply)
    }

    /// All that a heartbeat does when nothing has changed, or `None` if something has.
    fn renew(
        &mut self,
        row_id: RowId,
        sender: Sender,
        digest: u64,
        life: Duration,
    ) -> Option<Reply> {
        let mut endpoint = self.table.entry(row_id).unchanged_by(sender, digest)?;
        let mut entry = self.table.entry(row_id).clone();
        let now = self.state.now;
        endpoint.expires_at = now + life;
        endpoint.probing = endpoint.probing.after_heartbeat(now);
        entry.set_endpoint(endpoint);
        entry.heard_at = now;
        let reply = self.accepted(&entry, &endpoint, None);
        self.table.update(row_id, entry);
        Some(reply)
    }

    fn accepted(
        &mut self,
        entry: &Entry,
        endpoint: &Endpoint,
        previous_address: Option<SocketAddr>,
    ) -> Reply {
        if endpoint.probing.due_at() == Some(self.state.now) {
            self.events.push(Event::ProbeDue);
        }
        Reply::Accepted(Acceptance {
            mode: entry.mode,
            reachability: endpoint.probing.reachability,
            previous_address,
            join_code: entry.join_code(),
        })
    }

    /// The address of `listing`, of which nothing is known yet.
    fn new_endpoint(
        &mut self,
        listing: &Listing,
        mode: VerificationMode,
        expires_at: Moment,
    ) -> Endpoint {
        Endpoint {
            target: listing.target(),
            local_port: listing.row.local_port.and_then(NonZeroU16::new),
            source: listing.sender.source,
            digest: listing.digest,
            probing: Probing::new(mode, listing.row.ip, self.state.now),
            expires_at,
            serial: self.next_serial(),
        }
    }

    fn probe_afresh(&mut self, endpoint: &mut Endpoint, mode: VerificationMode) {
        endpoint.probing = Probing::new(mode, endpoint.target.ip, self.state.now);
        endpoint.serial = self.next_serial();
    }

    fn next_serial(&mut self) -> u32 {
        self.state.last_serial = self.state.last_serial.wrapping_add(1);
        self.state.last_serial
    }

    fn next_entry_number(&mut self) -> u64 {
        self.state.last_entry_number = self.state.last_entry_number.wrapping_add(1);
        self.state.last_entry_number
    }

    fn unused_join_code(&self, random: u64) -> JoinCode {
        let mut code = JoinCode::from_bits(random);
        while self.table.with_join_code(code).is_some() {
            code = JoinCode::from_bits(code.to_bits() + 1);
        }
        code
    }

    fn delist(&mut self, server_id: &str, sender: Sender) -> Result<Reply, Violation> {
        let Some(row_id) = self.live(server_id) else { return Ok(Reply::Absent) };
        if self.rules.distrusts(sender.is_trusted) && !self.table.entry(row_id).is_owned_by(sender)
        {
            return Err(Violation::NotOwner);
        }
        self.remove(row_id, Removal::Delisted);
        Ok(Reply::Done)
    }

    fn remove(&mut self, row_id: RowId, cause: Removal) {
        self.reservations.orphan(self.table.entry(row_id).number);
        self.table.remove(row_id);
        self.events.push(Event::Removed(cause));
    }

    /// Takes one address from an entry, which goes with its last.
    fn remove_endpoint(&mut self, row_id: RowId, family: Family, cause: Removal) {
        match self.table.entry(row_id).clone().without(family) {
            Some(entry) => self.table.update(row_id, entry),
            None => self.remove(row_id, cause),
        }
    }

    fn reserve(
        &mut self,
        request: &SeatRequest,
        server: &ServerChoice,
    ) -> Result<Reply, Violation> {
        let now = self.state.now;
        self.reservations.tidy(now, HOLDS_A_REQUEST, &mut self.table);
        if self.reservations.is_replay(request, now)? {
            return Ok(Reply::Replayed);
        }
        let found = match server {
            ServerChoice::Named { server_id, join_code } => {
                let row_id = self
                    .live(server_id)
                    .filter(|&row_id| self.table.entry(row_id).is_found_with(*join_code));
                let row_id = row_id.ok_or(Violation::NoSuchServer)?;
                let free = self.table.entry(row_id).free_seats();
                if free >= request.seats { Ok(row_id) } else { Err(Some(free)) }
            }
            ServerChoice::FirstOf(ids) => {
                ids.iter().find_map(|id| self.with_room(id, request.seats)).ok_or(None)
            }
        };
        // A player at a cap would be refused by any server, and so must not be sent on to another.
        self.reservations.check_caps(request, &self.rules.app)?;
        let row_id = found.map_err(Violation::NoSeats)?;
        self.reservations.grant(request, row_id, now, &self.rules.app, &mut self.table)?;
        Ok(Reply::Done)
    }

    /// The row of a server, if a quick-join may take `seats` on it.
    fn with_room(&mut self, server_id: &str, seats: u32) -> Option<RowId> {
        let row_id = self.live(server_id)?;
        let entry = self.table.entry(row_id);
        (entry.is_listed() && entry.seats_for_quick_join(self.state.is_open) >= seats)
            .then_some(row_id)
    }

    fn claim_probe(&mut self, server_id: &str, family: Family) -> Option<Lease> {
        if self.rules.app.disabled {
            return None;
        }
        let row_id = self.live(server_id)?;
        let mut entry = self.table.entry(row_id).clone();
        let mut endpoint = entry.endpoint(family)?;
        let end;
        (endpoint.probing, end) = endpoint.probing.claim(self.state.now)?;
        entry.set_endpoint(endpoint);
        let probe = entry.probe(&endpoint);
        self.table.update(row_id, entry);
        Some(Lease { probe, end })
    }

    fn finish_probe(
        &mut self,
        server_id: &str,
        lease_end: Moment,
        failure: Option<ProbeFailure>,
        jitter: u16,
    ) -> Option<Reply> {
        let row_id = self.live(server_id)?;
        let mut entry = self.table.entry(row_id).clone();
        // A server that has moved, or has a new mode, has started probing afresh, so a verdict on
        // the old address or by the old mode finds no lease.
        let mut endpoint =
            *entry.endpoints().find(|endpoint| endpoint.probing.awaits(lease_end))?;
        // A full ENet server ignores new connections, so its silence says nothing.
        let is_excused = entry.mode == VerificationMode::Enet
            && failure == Some(ProbeFailure::Silence)
            && entry.capacity.is_full
            && endpoint.is_reachable();
        let reachability = match is_excused {
            true => endpoint.probing.reachability,
            false => endpoint.probing.reachability.after_round(failure),
        };
        endpoint.probing = endpoint.probing.after_round(reachability, self.state.now, jitter);
        entry.set_endpoint(endpoint);
        self.table.update(row_id, entry);
        Some(Reply::Done)
    }

    fn expire(&mut self) {
        let mut spent = 0;
        while spent < ENTRIES_A_TICK && self.next_expiry() <= self.state.now {
            let Some(timer @ &(.., row_id)) = self.table.expiries().first() else { return };
            let family = self.table.endpoint(timer).family();
            spent += self.weight(row_id);
            self.remove_endpoint(row_id, family, Removal::Expired);
        }
    }

    fn next_expiry(&self) -> Moment {
        let first = self.table.expiries().first();
        first.map_or(Moment::NEVER, |&(expires_at, ..)| expires_at.max(self.state.grace_until))
    }

    /// How much of a tick an entry may take.
    fn weight(&self, row_id: RowId) -> usize {
        if self.table.entry(row_id).endpoints().count() > 1 { WEIGHT_OF_TWO_ADDRESSES } else { 1 }
    }
}

fn done_if(had_effect: bool) -> Reply {
    if had_effect { Reply::Done } else { Reply::Absent }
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
        self.next_expiry().min(self.reservations.next_deadline().max(self.state.now))
    }

    /// How many servers and reservations a snapshot would have.
    pub fn snapshot_len(&self) -> usize {
        let counts = self.index().counts();
        (counts.listed + counts.hidden) as usize + self.reservations.len()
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
        due.map(|timer @ &(at, serial, row_id)| {
            let endpoint = self.table.endpoint(timer);
            let is_relayed = self.table.entry(row_id).relay_lease().is_some();
            DueProbe {
                server_id: self.index().server_id(row_id).to_owned(),
                family: endpoint.family(),
                host_ip: if is_relayed { endpoint.source } else { endpoint.target.ip },
                is_first: endpoint.probing.reachability == Reachability::Pending,
                order: (at, serial),
            }
        })
    }

    /// Whether a round of this server's address is due by `now`, so that a claim might get it.
    pub fn is_probe_due(&self, server_id: &str, family: Family, now: Moment) -> bool {
        let endpoint = self.table.find(server_id).and_then(|entry| entry.endpoint(family));
        endpoint.is_some_and(|endpoint| endpoint.probing.claim(now).is_some())
    }

    /// If a heartbeat with this sender and digest is the stored one, so that a [`Command::Renew`]
    /// would do: how its address is probed.
    pub fn unchanged(&self, server_id: &str, sender: Sender, digest: u64) -> Option<Probe> {
        let entry = self.table.find(server_id)?;
        Some(entry.probe(&entry.unchanged_by(sender, digest)?))
    }

    /// The mode by which `listing` would be probed, or the rule for which it would be refused.
    pub fn would_accept(&self, listing: &Listing) -> Result<VerificationMode, Violation> {
        let known = self.index().row_id(&listing.row.server_id);
        Room::find(listing, known, &self.table, &self.rules).map(|room| room.mode)
    }

    /// Whether the sender of `listing` has a live entry at its address and port.
    pub fn is_live(&self, listing: &Listing) -> bool {
        let entry = self.table.find(&listing.row.server_id);
        entry.filter(|entry| entry.has_secret_of(listing.sender)).is_some_and(|entry| {
            entry.endpoints().any(|at| at.target.game_address() == listing.row.address())
        })
    }

    /// Whether `sender` may borrow a relay's port for this server and, if so, whether that server
    /// is its own and verified.
    pub fn would_grant(&self, server_id: &str, sender: Sender) -> Result<bool, Violation> {
        self.rules.permit_relay(server_id, sender.source)?;
        let entry = self.table.find(server_id);
        Ok(entry.is_some_and(|entry| entry.has_secret_of(sender) && entry.is_reachable()))
    }

    /// The row of the server with this id, if players see it in the list.
    pub fn listed_row(&self, server_id: &str) -> Option<RowId> {
        self.index().row_id(server_id).filter(|&row_id| self.table.entry(row_id).is_listed())
    }

    /// The row of the server with this join code, if it can be reached.
    pub fn row_with_join_code(&self, code: JoinCode) -> Option<RowId> {
        self.table.with_join_code(code).filter(|&row_id| self.table.entry(row_id).is_reachable())
    }

    /// The reservation with this id, if it is remembered at `now`, and the row of its server if it
    /// still holds its seats there.
    pub fn reservation(&self, id: &str, now: Moment) -> Option<(&Reservation, Option<RowId>)> {
        let reservation = self.reservations.find(id, now)?;
        Some((reservation, Reservations::holding_row(reservation, now, &self.table)))
    }

    /// What a [`Command::Admit`] would find at `now`.
    pub fn admission(&self, arrival: &Arrival, now: Moment) -> Admission {
        self.reservations.admission(arrival, now, &self.table)
    }

    /// The address of a live server that suits a player who has only `family`, if that is given.
    pub fn address_of(&self, row_id: RowId, family: Option<Family>) -> SocketAddr {
        let entry = self.table.entry(row_id);
        let suitable =
            family.and_then(|family| entry.endpoint(family)).filter(Endpoint::is_reachable);
        suitable.unwrap_or(*entry.main_endpoint()).target.game_address()
    }

    /// Where a live server's heartbeats come from.
    pub(crate) fn source_of(&self, row_id: RowId) -> IpAddr {
        self.table.entry(row_id).main_endpoint().source
    }

    /// How many live servers had `token` in their last heartbeat.
    pub fn servers_with(&self, token: &Token) -> u32 {
        self.table.by_token.get(&TokenMark::of(token)).copied().unwrap_or(0)
    }

    /// How many live servers the relay at `ip` has lent a port.
    pub fn servers_at_relay(&self, ip: IpAddr) -> u32 {
        self.table.by_relay.get(&ip).copied().unwrap_or(0)
    }

    /// A live server as its operator sees it at `now`.
    pub fn describe(&self, row_id: RowId, now: Moment) -> Option<LiveServer> {
        let entry = self.table.get(row_id)?;
        let main = entry.main_endpoint();
        let error_of =
            |endpoint: &Endpoint| endpoint.probing.reachability.error(&entry.probe(endpoint));
        Some(LiveServer {
            server: self.index().row(row_id),
            listed: entry.is_listed() && !self.rules.app.disabled,
            visibility: entry.visibility,
            verified: main.probing.reachability.verdict(),
            last_probe_error: error_of(main).or_else(|| entry.endpoints().find_map(error_of)),
            source: main.source,
            query_port: main.target.query_port.map(NonZeroU16::get),
            seconds_since_heartbeat: now.since(entry.heard_at).as_secs() as u32,
        })
    }

    /// A hash of the state, every entry and every hold, which is kept up to date and so costs little. Two
    /// registries of one app that have applied the same commands have the same, on any machine.
    pub fn hash(&self) -> u64 {
        let public_id = self.rules.app.public_id.as_bytes();
        self.state.hash(xxh3_64_with_seed(
            public_id,
            self.table.hash().wrapping_add(self.reservations.hash()),
        ))
    }
}

/// Snapshots. One shows the registry as it was at its start, however many commands are applied
/// while it is read, and no call takes long.
impl Registry {
    /// Starts a snapshot in place of any other, and returns its first part.
    pub fn begin_snapshot(&mut self) -> RegistryState {
        self.table.begin_snapshot();
        self.reservations.begin_snapshot();
        self.state.clone()
    }

    /// Up to `most` more of the snapshot's entries, in no particular order. An empty list is its
    /// end, and `None` means that it was lost to [`clear`](Self::clear) or has been ended.
    pub fn read_snapshot(&mut self, most: usize) -> Option<Vec<SavedEntry<Box<RawValue>>>> {
        self.table.read_snapshot(most)
    }

    /// Up to `most` more of the snapshot's reservations, which come after its entries. They end as
    /// those do.
    pub fn read_snapshot_reservations(&mut self, most: usize) -> Option<Vec<Reservation>> {
        self.reservations.read_snapshot(most)
    }

    /// Frees what is kept for the snapshot, whether or not all of it was read.
    pub fn end_snapshot(&mut self) {
        self.table.end_snapshot();
        self.reservations.end_snapshot();
    }
}
