//! One app's reservations, and the rules by which seats are given out and come back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, RangeInclusive};
use std::time::Duration;

use musterlist_api::address::SenderCounts;
use musterlist_api::admin::App;
use musterlist_index::RowId;
use rpds::RedBlackTreeMapSync;

use crate::moment::Moment;
use crate::reservation::{Admission, Arrival, Hold, Requester, Reservation, SeatRequest};
use crate::reservation_lookup::ReservationLookup;
use crate::table::Table;
use crate::violation::Violation;

/// For how long an id gives its first result.
const REPLAY_TIME: Duration = Duration::from_secs(600);
const HOLDS_A_PLAYER: u32 = 2;
/// An app's reservations may take this much memory, and more for each server that it may have.
const BASE_BUDGET: usize = 4 << 20;
const BUDGET_A_SERVER: usize = 2048;
/// The most that are forgotten early to make room for one. That is enough for the largest.
const MOST_EVICTED: usize = 256;

/// Each reservation is named by the moment at which it was made.
#[derive(Default)]
pub(crate) struct Reservations {
    /// The map is persistent, so a snapshot of it costs nothing.
    all: RedBlackTreeMapSync<Moment, Reservation>,
    by_id: ReservationLookup,
    /// The holds, by when they expire.
    expiries: BTreeSet<(Moment, Moment)>,
    /// The holds, by the number of their server's entry.
    by_entry: BTreeSet<(u64, Moment)>,
    /// Those of them of which any seat is seated.
    seated: BTreeSet<(u64, Moment)>,
    /// The reservations whose holds have been ended.
    ended: BTreeSet<Moment>,
    /// The entries that have gone, and whose holds have yet to be ended. A server may have any
    /// number, so that is done in steps, though readers see it at once.
    orphaned: BTreeSet<u64>,
    /// The holds that count against their player, since not all of their seats are seated.
    by_player: ReservationLookup,
    seats_of_address: SenderCounts,
    held_bytes: usize,
    ended_bytes: usize,
    /// The sum of the reservations' hashes.
    hash: u64,
    /// The open snapshot, and where its reader goes on.
    snapshot: Option<(RedBlackTreeMapSync<Moment, Reservation>, Bound<Moment>)>,
}

/// Questions.
impl Reservations {
    pub(crate) fn len(&self) -> usize {
        self.all.size()
    }

    pub(crate) fn hash(&self) -> u64 {
        self.hash
    }

    /// The reservation with this id, if it is still remembered at `now`.
    pub(crate) fn find(&self, id: &str, now: Moment) -> Option<&Reservation> {
        self.with_id(id).filter(|reservation| now < reservation.made_at + REPLAY_TIME)
    }

    fn with_id(&self, id: &str) -> Option<&Reservation> {
        self.by_id.candidates(id).filter_map(|key| self.all.get(&key)).find(|known| known.id == id)
    }

    fn holds_of_player(&self, id: &str) -> u32 {
        let candidates = self.by_player.candidates(id).filter_map(|key| self.all.get(&key));
        candidates.filter(|known| known.owner.player_id() == Some(id)).count() as u32
    }

    /// The row of the server on which `reservation` holds its seats at `now`, if it does.
    pub(crate) fn holding_row(
        reservation: &Reservation,
        now: Moment,
        table: &Table,
    ) -> Option<RowId> {
        let is_held = reservation.hold.is_some() && now < reservation.expires_at;
        row_of(reservation, table).filter(|_| is_held)
    }

    /// What a hold says of a player who has come to a server. If that server has a secret,
    /// only its holder is told, since the token is anyone's.
    pub(crate) fn admission(&self, arrival: &Arrival, now: Moment, table: &Table) -> Admission {
        let at_server = |reservation: &&Reservation| reservation.server_id == arrival.server_id;
        let Some(reservation) = self.find(&arrival.reservation_id, now).filter(at_server) else {
            return Admission::Refused;
        };
        match Self::holding_row(reservation, now, table) {
            Some(row_id) if table.entry(row_id).opens_to(arrival.secret) => {
                reservation.admission(&arrival.player_id)
            }
            _ => Admission::Refused,
        }
    }

    /// When [`tidy`](Self::tidy) next has work.
    pub(crate) fn next_deadline(&self) -> Moment {
        self.next_step().map_or(Moment::NEVER, |(at, _)| at)
    }

    /// The reservation that is next to be ended or, if it has been, forgotten, and when.
    fn next_step(&self) -> Option<(Moment, Moment)> {
        if let Some(&entry_number) = self.orphaned.first() {
            return self
                .by_entry
                .range(of_entry(entry_number))
                .next()
                .map(|&(_, key)| (Moment(0), key));
        }
        let to_forget = self.ended.first().map(|&key| (key + REPLAY_TIME, key));
        self.expiries.first().copied().into_iter().chain(to_forget).min()
    }
}

/// Changes.
impl Reservations {
    /// Whether `request` repeats one that has been granted. It fails if the id is somebody else's.
    pub(crate) fn is_replay(&self, request: &SeatRequest, now: Moment) -> Result<bool, Violation> {
        match self.find(&request.id, now) {
            Some(known) if known.owner.player_id() != request.requester.player_id() => {
                Err(Violation::ReservationIdTaken)
            }
            known => Ok(known.is_some()),
        }
    }

    /// Whether the requester may hold what it asks for, on any server.
    pub(crate) fn check_caps(&self, request: &SeatRequest, app: &App) -> Result<(), Violation> {
        let active = request.requester.player_id().map(|id| self.holds_of_player(id));
        if let Some(active) = active.filter(|&active| active >= HOLDS_A_PLAYER) {
            return Err(Violation::PlayerHolds { limit: HOLDS_A_PLAYER, active });
        }
        let exceeded =
            |ip| self.seats_of_address.exceeded_by(request.seats, ip, app.max_seats_per_address);
        match request.requester.anonymous_at().and_then(exceeded) {
            Some((limit, active)) => Err(Violation::AddressSeats { limit, active }),
            None => Ok(()),
        }
    }

    /// Holds the seats of `request` on a server that has room for them.
    pub(crate) fn grant(
        &mut self,
        request: &SeatRequest,
        row_id: RowId,
        now: Moment,
        app: &App,
        table: &mut Table,
    ) -> Result<(), Violation> {
        let SeatRequest { id, requester, seats, player_ids, context, life, date_ms } =
            request.clone();
        let reservation = Reservation {
            id,
            owner: requester,
            server_id: table.index().server_id(row_id).to_owned(),
            entry_number: table.entry(row_id).number,
            seats,
            date_ms,
            made_at: now,
            expires_at: now + life,
            hold: Some(Hold { player_ids, context, seated: 0, admitted: Vec::new() }),
        };
        let budget =
            BASE_BUDGET.saturating_add(BUDGET_A_SERVER.saturating_mul(app.max_servers as usize));
        let room = budget
            .checked_sub(self.held_bytes + reservation.bytes())
            .ok_or(Violation::HoldsFull)?;
        // An id that is too old to replay may not have been forgotten yet.
        if let Some(outdated) = self.with_id(&reservation.id) {
            self.set(outdated.made_at, None, table);
        }
        // To refuse here would let a flood of released holds shut everyone out for ten minutes.
        for _ in 0..MOST_EVICTED {
            let Some(&oldest) = self.ended.first().filter(|_| self.ended_bytes > room) else {
                break;
            };
            self.set(oldest, None, table);
        }
        self.set(now, Some(reservation), table);
        Ok(())
    }

    /// Ends the hold `id` if `requester` controls it, and says whether there was one to end.
    pub(crate) fn release(
        &mut self,
        id: &str,
        requester: &Requester,
        now: Moment,
        table: &mut Table,
    ) -> bool {
        let own =
            self.find(id, now).filter(|known| known.hold.is_some() && requester.controls(known));
        let Some(key) = own.map(|reservation| reservation.made_at) else { return false };
        self.change(key, table, |reservation| reservation.hold = None);
        true
    }

    /// Gives the player a seat if they have none and one is left, and says whether they have one.
    pub(crate) fn admit(&mut self, arrival: &Arrival, now: Moment, table: &mut Table) -> bool {
        let admission = self.admission(arrival, now, table);
        if admission == Admission::TakesSeat
            && let Some(reservation) = self.with_id(&arrival.reservation_id)
        {
            self.change_hold(reservation.made_at, table, |hold| {
                hold.admitted.push(arrival.player_id.clone());
            });
        }
        admission != Admission::Refused
    }

    /// Takes a heartbeat's word for which seats of its server's holds are among its `players`.
    pub(crate) fn set_seated(
        &mut self,
        entry_number: u64,
        claims: &BTreeMap<String, u32>,
        mut players: u32,
        table: &mut Table,
    ) {
        let before = self.seated.range(of_entry(entry_number));
        let mut counts: BTreeMap<Moment, u32> = before.map(|&(_, key)| (key, 0)).collect();
        for (id, &claimed) in claims {
            if let Some(&Reservation { made_at: key, seats, .. }) = self.with_id(id)
                && self.by_entry.contains(&(entry_number, key))
            {
                let seated = claimed.min(seats).min(players);
                players -= seated;
                counts.insert(key, seated);
            }
        }
        for (key, seated) in counts {
            if self.all[&key].hold.as_ref().is_some_and(|hold| hold.seated != seated) {
                self.change_hold(key, table, |hold| hold.seated = seated);
            }
        }
    }

    /// Notes that an entry has gone, and its holds with it.
    pub(crate) fn orphan(&mut self, entry_number: u64) {
        if self.by_entry.range(of_entry(entry_number)).next().is_some() {
            self.orphaned.insert(entry_number);
        }
    }

    /// Ends or forgets up to `most` reservations whose time has come.
    pub(crate) fn tidy(&mut self, now: Moment, most: usize, table: &mut Table) {
        for _ in 0..most {
            let Some((_, key)) = self.next_step().filter(|&(at, _)| at <= now) else { return };
            if self.ended.contains(&key) {
                self.set(key, None, table);
            } else {
                self.change(key, table, |reservation| reservation.hold = None);
            }
        }
    }

    /// Adds one from a snapshot, whose entries have all been added.
    pub(crate) fn restore(&mut self, reservation: Reservation, table: &mut Table) {
        let is_orphan = row_of(&reservation, table).is_none();
        let entry_number = reservation.entry_number;
        self.set(reservation.made_at, Some(reservation), table);
        if is_orphan {
            self.orphan(entry_number);
        }
    }

    fn change_hold(&mut self, key: Moment, table: &mut Table, change: impl FnOnce(&mut Hold)) {
        self.change(key, table, |reservation| {
            if let Some(hold) = &mut reservation.hold {
                change(hold);
            }
        });
    }

    fn change(&mut self, key: Moment, table: &mut Table, change: impl FnOnce(&mut Reservation)) {
        let mut reservation = self.all[&key].clone();
        change(&mut reservation);
        self.set(key, Some(reservation), table);
    }

    /// The one place where a reservation changes, so that all that is derived from it stays true.
    fn set(&mut self, key: Moment, new: Option<Reservation>, table: &mut Table) {
        let mut all = std::mem::take(&mut self.all);
        let old = all.get(&key);
        if let Some(old) = old {
            self.uncount(old, table);
        }
        if let Some(new) = &new {
            self.count(new, table);
        }
        match (old, &new) {
            (None, Some(new)) => self.by_id.insert(&new.id, key),
            (Some(old), None) => self.by_id.remove(&old.id, key),
            _ => {}
        }
        if let Some(entry_number) = old.map(|old| old.entry_number)
            && self.orphaned.remove(&entry_number)
        {
            self.orphan(entry_number);
        }
        match new {
            Some(new) => all.insert_mut(key, new),
            None => _ = all.remove_mut(&key),
        }
        self.all = all;
    }

    fn count(&mut self, reservation: &Reservation, table: &mut Table) {
        let Reservation { made_at: key, entry_number, expires_at, .. } = *reservation;
        self.hash = self.hash.wrapping_add(reservation.hash());
        let Some(hold) = &reservation.hold else {
            self.ended.insert(key);
            self.ended_bytes += reservation.bytes();
            return;
        };
        self.held_bytes += reservation.bytes();
        self.expiries.insert((expires_at, key));
        self.by_entry.insert((entry_number, key));
        if hold.seated > 0 {
            self.seated.insert((entry_number, key));
        }
        self.charge(reservation, 0, reservation.unseated(), table);
    }

    fn uncount(&mut self, reservation: &Reservation, table: &mut Table) {
        let Reservation { made_at: key, entry_number, expires_at, .. } = *reservation;
        self.hash = self.hash.wrapping_sub(reservation.hash());
        if self.ended.remove(&key) {
            self.ended_bytes -= reservation.bytes();
            return;
        }
        self.held_bytes -= reservation.bytes();
        self.expiries.remove(&(expires_at, key));
        self.by_entry.remove(&(entry_number, key));
        self.seated.remove(&(entry_number, key));
        self.charge(reservation, reservation.unseated(), 0, table);
    }

    /// Counts `new` seats in the place of `old` against the server, the player and the address.
    fn charge(&mut self, reservation: &Reservation, old: u32, new: u32, table: &mut Table) {
        if old == new {
            return;
        }
        if let Some(row_id) = row_of(reservation, table) {
            table
                .set_held(row_id, table.entry(row_id).held.saturating_add(new).saturating_sub(old));
        }
        if let Some(ip) = reservation.owner.anonymous_at() {
            self.seats_of_address.change(ip, old, new);
        }
        let Some(player) = reservation.owner.player_id() else { return };
        match new {
            0 => self.by_player.remove(player, reservation.made_at),
            _ => self.by_player.insert(player, reservation.made_at),
        }
    }
}

/// Snapshots.
impl Reservations {
    pub(crate) fn begin_snapshot(&mut self) {
        self.snapshot = Some((self.all.clone(), Bound::Unbounded));
    }

    pub(crate) fn end_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Up to `most` more of the open snapshot, or `None` if none is open.
    pub(crate) fn read_snapshot(&mut self, most: usize) -> Option<Vec<Reservation>> {
        let (all, start) = self.snapshot.as_mut()?;
        let next = all.range((*start, Bound::Unbounded)).take(most);
        let read: Vec<Reservation> = next.map(|(_, reservation)| reservation.clone()).collect();
        if let Some(last) = read.last() {
            *start = Bound::Excluded(last.made_at);
        }
        Some(read)
    }
}

/// The row of the entry on which `reservation` was made, unless that has gone.
fn row_of(reservation: &Reservation, table: &Table) -> Option<RowId> {
    let row_id = table.index().row_id(&reservation.server_id)?;
    (table.entry(row_id).number == reservation.entry_number).then_some(row_id)
}

fn of_entry(number: u64) -> RangeInclusive<(u64, Moment)> {
    (number, Moment(0))..=(number, Moment::NEVER)
}
