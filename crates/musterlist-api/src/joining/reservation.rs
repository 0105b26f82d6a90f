//! A request for seats on one server.

use serde::Serialize;
use serde_json::value::RawValue;

use super::party::{Party, PartyLimits};
use crate::{Invalid, JoinCode, field, text};

/// The body of `POST /v1/apps/{publicId}/servers/{serverId}/reservations`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReservationRequest {
    /// Makes a retry safe: for 600 s the same id gives the first result. By default a new UUID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(pattern = "^[A-Za-z0-9_.:-]{1,100}$"))]
    pub reservation_id: Option<String>,
    /// Who the seats are for.
    #[serde(flatten)]
    pub party: Party,
    /// How long to hold them: by default 60 s, which is also the most for an anonymous player.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(minimum = 5, maximum = 300))]
    pub ttl_seconds: Option<u32>,
    /// Needed for an unlisted server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_code: Option<JoinCode>,
}

impl ReservationRequest {
    /// How many seconds a hold lasts, unless it asks for another life.
    pub const DEFAULT_TTL: u32 = 60;
    /// The longest life of a hold, in seconds.
    pub const MAX_TTL: u32 = 300;

    /// A request with no other field.
    pub fn new(party: Party) -> Self {
        Self { reservation_id: None, party, ttl_seconds: None, join_code: None }
    }

    /// Reads and validates a request's body. Unknown fields are ignored, and `null` equals absent.
    pub fn parse(body: &[u8], limits: PartyLimits) -> Result<Self, Invalid> {
        let (party, members) = Party::parse(body, limits)?;
        let mut request = Self::new(party);
        for (key, value) in members {
            match &*key {
                "reservationId" => request.reservation_id = Some(reservation_id(value)?),
                "ttlSeconds" => {
                    request.ttl_seconds =
                        Some(field::integer("ttlSeconds", value, 5..=Self::MAX_TTL)?)
                }
                "joinCode" => request.join_code = Some(field::string("joinCode", value)?.parse()?),
                _ => {}
            }
        }
        Ok(request)
    }

    /// The request's body.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a request has only string keys")
    }
}

/// Whether `id` can name a reservation. A URL cannot end in `.` or `..`, so those cannot.
pub fn is_reservation_id(id: &str) -> bool {
    text::is_word(id, b"_.:-", 100) && !matches!(id, "." | "..")
}

pub(super) fn reservation_id(value: &RawValue) -> Result<String, Invalid> {
    let id = field::string("reservationId", value)?;
    if is_reservation_id(&id) {
        return Ok(id.into_owned());
    }
    Err(Invalid::new("reservationId", "must be 1 to 100 of A-Z a-z 0-9 _ . : -, and not . or .."))
}
