//! One reservation: who asked for it, whether it still holds its seats, and whom it admits.

use std::net::IpAddr;
use std::time::Duration;

use musterlist_api::joining::{Party, ReservationRequest, VerifyFailure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::moment::Moment;
use crate::sender::SecretHash;

/// About what a reservation takes with all of its look-ups, but for its texts.
const BASE_BYTES: usize = 640;
/// What a text takes beside its bytes.
const TEXT_BYTES: usize = 40;
/// The longest player id that can be admitted: 128 characters of four bytes.
const LONGEST_PLAYER_ID: usize = 512;

/// Who has made a reservation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Requester {
    /// The holder of a token that may allocate.
    Backend,
    /// The holder of a player token.
    Player {
        /// The token's subject.
        id: String,
        /// Where the request came from, if anyone can get such a token.
        anonymous_at: Option<IpAddr>,
    },
}

impl Requester {
    /// The player's id, or `None` for a backend.
    pub fn player_id(&self) -> Option<&str> {
        match self {
            Self::Backend => None,
            Self::Player { id, .. } => Some(id),
        }
    }

    pub(crate) fn anonymous_at(&self) -> Option<IpAddr> {
        match self {
            Self::Backend => None,
            Self::Player { anonymous_at, .. } => *anonymous_at,
        }
    }

    /// Whether it may read and release `reservation`. A player may do so only with their own.
    pub fn controls(&self, reservation: &Reservation) -> bool {
        self.player_id().is_none_or(|id| reservation.owner.player_id() == Some(id))
    }
}

/// A request for seats, on whichever server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeatRequest {
    /// The id that the reservation is to have.
    pub id: String,
    /// Who asks.
    pub requester: Requester,
    /// How many seats, at least one.
    pub seats: u32,
    /// Whom they are for, if they are named.
    pub player_ids: Option<Vec<String>>,
    /// A JSON object for the server.
    pub context: Option<String>,
    /// How long to hold them.
    pub life: Duration,
    /// The date, in milliseconds since 1970. It labels the reservation, and times nothing.
    pub date_ms: u64,
}

impl SeatRequest {
    /// The request of `party`, for the life that it has asked for, as far as it may have that.
    pub fn new(
        id: String,
        requester: Requester,
        party: Party,
        ttl_seconds: Option<u32>,
        date_ms: u64,
    ) -> Self {
        let mut seconds = ttl_seconds.unwrap_or(ReservationRequest::DEFAULT_TTL);
        if requester.anonymous_at().is_some() {
            seconds = seconds.min(ReservationRequest::DEFAULT_TTL);
        }
        Self {
            id,
            requester,
            seats: party.seats,
            player_ids: party.player_ids,
            context: party.context.map(|context| context.as_json().to_owned()),
            life: Duration::from_secs(seconds.into()),
            date_ms,
        }
    }
}

/// A reservation, which is remembered for a while after its hold has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    /// Unique in its app.
    pub id: String,
    /// Who made it.
    pub owner: Requester,
    /// The server that it was made on.
    pub server_id: String,
    /// That server's entry. A later one with the same id inherits no holds.
    pub(crate) entry_number: u64,
    /// How many seats.
    pub seats: u32,
    /// The date on which it was made, in milliseconds since 1970.
    pub date_ms: u64,
    /// No other reservation was made at this moment, so it names this one.
    pub(crate) made_at: Moment,
    pub(crate) expires_at: Moment,
    /// `None` once it has been ended.
    pub(crate) hold: Option<Hold>,
}

/// What a reservation has only while it holds its seats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hold {
    pub(crate) player_ids: Option<Vec<String>>,
    pub(crate) context: Option<String>,
    /// How many of the seats the server already counts among its players.
    pub(crate) seated: u32,
    /// Those who have taken one of its unnamed seats, but for its owner.
    pub(crate) admitted: Vec<String>,
}

/// A player who has shown a ticket to a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// The hold that the ticket names.
    pub reservation_id: String,
    /// The player that it names.
    pub player_id: String,
    /// The server that asks.
    pub server_id: String,
    /// That server's `Server-Secret`.
    pub secret: Option<SecretHash>,
}

/// What a hold says of one player, where the service counts the seats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The player has no seat.
    Refused,
    /// The player has one.
    Passes,
    /// The player can have one, which takes a [`Command::Admit`](crate::Command::Admit).
    TakesSeat,
}

impl Reservation {
    /// The date on which it expires, in milliseconds since 1970.
    pub fn expiry_date_ms(&self) -> u64 {
        self.date_ms.saturating_add(self.expires_at.since(self.made_at).as_millis() as u64)
    }

    /// How long it has left at `now`, unless it has been ended.
    pub fn time_left(&self, now: Moment) -> Duration {
        self.expires_at.since(now.max(self.made_at))
    }

    /// Whom its seats are for, if they are named and still held.
    pub fn player_ids(&self) -> Option<&[String]> {
        self.hold.as_ref()?.player_ids.as_deref()
    }

    /// The JSON object that came with it, while its seats are held.
    pub fn context(&self) -> Option<&str> {
        self.hold.as_ref()?.context.as_deref()
    }

    /// Whether a live hold passes for a server that counts the seats itself.
    pub fn verify(
        &self,
        server_id: Option<&str>,
        player_id: Option<&str>,
    ) -> Result<(), VerifyFailure> {
        if server_id != Some(&self.server_id) {
            return Err(VerifyFailure::WrongServer);
        }
        match (self.player_ids(), player_id) {
            (Some(named), Some(player)) if named.iter().all(|id| id != player) => {
                Err(VerifyFailure::NotInReservation)
            }
            _ => Ok(()),
        }
    }

    /// What a live hold says of `player_id`. Whoever has passed once passes again.
    pub(crate) fn admission(&self, player_id: &str) -> Admission {
        let Some(hold) = &self.hold else { return Admission::Refused };
        let has_seat = match &hold.player_ids {
            Some(named) => named.iter().any(|id| id == player_id),
            None => {
                self.owner.player_id() == Some(player_id)
                    || hold.admitted.iter().any(|id| id == player_id)
            }
        };
        if has_seat {
            Admission::Passes
        } else if hold.admitted.len() < self.open_seats()
            && (1..=LONGEST_PLAYER_ID).contains(&player_id.len())
        {
            Admission::TakesSeat
        } else {
            Admission::Refused
        }
    }

    /// How many of its seats go to whoever comes first. A player keeps one for themselves.
    fn open_seats(&self) -> usize {
        match &self.hold {
            Some(Hold { player_ids: None, .. }) => {
                (self.seats as usize).saturating_sub(self.owner.player_id().iter().len())
            }
            _ => 0,
        }
    }

    /// The seats that count against its server's room and its owner's caps.
    pub(crate) fn unseated(&self) -> u32 {
        self.hold.as_ref().map_or(0, |hold| self.seats.saturating_sub(hold.seated))
    }

    /// The most memory that it takes, whoever is yet to be admitted.
    pub(crate) fn bytes(&self) -> usize {
        let ids = [&self.id, self.owner.player_id().unwrap_or_default(), &self.server_id];
        let named = self.player_ids().unwrap_or_default().iter().map(String::as_str);
        let texts = ids.into_iter().chain(self.context()).chain(named);
        BASE_BYTES
            + texts.map(|text| text.len() + TEXT_BYTES).sum::<usize>()
            + self.open_seats() * (LONGEST_PLAYER_ID + TEXT_BYTES)
    }

    /// A hash that is the same on any machine. The moment stands for all that never changes.
    pub(crate) fn hash(&self) -> u64 {
        let state = self
            .hold
            .as_ref()
            .map_or(u64::MAX, |hold| u64::from(hold.seated) << 32 | hold.admitted.len() as u64);
        let words = [self.made_at.0, self.entry_number, state].map(u64::to_le_bytes);
        xxh3_64_with_seed(self.id.as_bytes(), xxh3_64_with_seed(words.as_flattened(), 0))
    }
}
