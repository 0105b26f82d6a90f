//! Who has a seat on this server, and by which hold.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use musterlist_api::joining::{JoinTicket, ReservationRequest, VerifiedHold};

use super::verdict::{AdmissionId, Denial};
use crate::Description;

/// No hold outlives an admission by more than this, so after it there is nothing to report.
const LONGEST_HOLD: Duration = Duration::from_secs(ReservationRequest::MAX_TTL as u64);
/// How many holds a heartbeat names. With the longest ids that still fits its 16 KiB.
const MOST_REPORTED: usize = 100;
/// Of how many holds we remember who has passed.
const MOST_REMEMBERED: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Seats {
    taken: BTreeMap<AdmissionId, Seat>,
    /// The game's players who showed no ticket, such as the one who hosts.
    others: usize,
    /// `None` if the server is unlimited.
    capacity: Option<usize>,
    guest_lists: VecDeque<GuestList>,
    /// When [`seated`](Self::seated) may next differ from what it last gave.
    next_change: Option<Duration>,
}

#[derive(Debug)]
struct Seat {
    ticket: JoinTicket,
    since: Duration,
}

/// Who has taken the unnamed seats of a hold. They keep them when they leave, and may come back.
#[derive(Debug)]
struct GuestList {
    /// A hold's id and its end, since an id can be used again later.
    hold: (String, u64),
    guests: Vec<String>,
}

impl Seats {
    /// The game has not heard of the last `untold` players, so its count cannot include them.
    pub(super) fn describe(&mut self, server: &Description, untold: usize) {
        self.others = (server.players as usize + untold).saturating_sub(self.taken.len());
        self.capacity = (!server.unlimited).then_some(server.max_players as usize);
    }

    pub(super) fn players(&self) -> usize {
        self.taken.len() + self.others
    }

    /// Whether the server has a seat for this player, whatever any hold says.
    pub(super) fn check(&self, player_id: &str) -> Result<(), Denial> {
        if self.taken.values().any(|seat| seat.ticket.player_id == player_id) {
            return Err(Denial::AlreadyConnected);
        }
        if self.capacity.is_some_and(|most| self.players() >= most) {
            return Err(Denial::Full);
        }
        Ok(())
    }

    /// Seats a player. `hold` is given if the service has left the counting of its seats to us.
    pub(super) fn take(
        &mut self,
        now: Duration,
        id: AdmissionId,
        ticket: &JoinTicket,
        hold: Option<&VerifiedHold>,
    ) -> Result<(), Denial> {
        self.check(&ticket.player_id)?;
        if hold.is_some_and(|hold| !self.claim(hold, &ticket.player_id)) {
            return Err(Denial::NoReservation);
        }
        self.taken.insert(id, Seat { ticket: ticket.clone(), since: now });
        self.next_change = Some(Duration::ZERO);
        Ok(())
    }

    pub(super) fn leave(&mut self, id: AdmissionId) {
        if self.taken.remove(&id).is_some() {
            self.next_change = Some(Duration::ZERO);
        }
    }

    /// A heartbeat's `seated`, unless it is sure to be the same as at the last call.
    pub(super) fn seated(&mut self, now: Duration) -> Option<BTreeMap<String, u32>> {
        self.next_change.take_if(|at| *at <= now)?;
        let mut seated = BTreeMap::new();
        for Seat { ticket, since } in self.taken.values().rev() {
            let end = *since + LONGEST_HOLD;
            if let Some(id) = ticket.reservation_id.as_ref().filter(|_| now < end)
                && (seated.len() < MOST_REPORTED || seated.contains_key(id))
            {
                *seated.entry(id.clone()).or_default() += 1;
                self.next_change = Some(self.next_change.map_or(end, |next| next.min(end)));
            }
        }
        Some(seated)
    }

    fn claim(&mut self, hold: &VerifiedHold, player_id: &str) -> bool {
        if let Some(named) = &hold.player_ids {
            return named.iter().any(|id| id == player_id);
        }
        if hold.owner_player_id.as_deref() == Some(player_id) {
            return true;
        }
        let open_seats = (hold.seats as usize).saturating_sub(hold.owner_player_id.iter().len());
        let key = (hold.reservation_id.clone(), hold.expires_at);
        let known = self.guest_lists.iter().position(|list| list.hold == key);
        let mut list = (known.and_then(|at| self.guest_lists.remove(at)))
            .unwrap_or(GuestList { hold: key, guests: Vec::new() });
        let mut has_seat = list.guests.iter().any(|id| id == player_id);
        if !has_seat && list.guests.len() < open_seats {
            list.guests.push(player_id.to_owned());
            has_seat = true;
        }
        if !list.guests.is_empty() {
            self.guest_lists.push_front(list);
            self.guest_lists.truncate(MOST_REMEMBERED);
        }
        has_seat
    }
}
