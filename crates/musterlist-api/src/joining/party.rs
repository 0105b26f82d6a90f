//! Who seats are asked for.

use serde::Serialize;
use serde_json::value::RawValue;

use crate::json::Members;
use crate::{Invalid, Meta, field, portable};

const LONGEST_PLAYER_ID: usize = 128;

/// The fields that a reservation and a quick-join share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Party {
    /// How many seats to hold: all or none. By default 1, and for a player at most 8.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, required = false, minimum = 1, maximum = 100))]
    pub seats: u32,
    /// One id of 1 to 128 characters for each seat. Then only these players are admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub player_ids: Option<Vec<String>>,
    /// Anything for the server to read, of up to 8,192 bytes, or 1,024 from a player.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Meta>,
}

/// How much one request may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartyLimits {
    /// The most seats.
    pub seats: u32,
    /// The most bytes of `context`, as compact JSON.
    pub context_bytes: usize,
    /// The most bytes of the whole body.
    pub body_bytes: usize,
}

impl PartyLimits {
    /// With a player token.
    pub const PLAYER: Self = Self { seats: 8, context_bytes: 1024, body_bytes: 16 * 1024 };
    /// With a token that may allocate.
    pub const BACKEND: Self = Self { seats: 100, context_bytes: 8192, body_bytes: 128 * 1024 };
}

impl Party {
    /// A party of `seats` unnamed players.
    pub fn of(seats: u32) -> Self {
        Self { seats, player_ids: None, context: None }
    }

    /// Reads a body, and gives its other members beside the party. No body is an empty object.
    pub(super) fn parse(body: &[u8], limits: PartyLimits) -> Result<(Self, Members<'_>), Invalid> {
        let body = if body.trim_ascii().is_empty() { b"{}" } else { body };
        let mut party = Self::of(1);
        let mut others = Vec::new();
        for (key, value) in field::members_of_body(body)? {
            match &*key {
                _ if value.get() == "null" => {}
                "seats" => party.seats = field::integer("seats", value, 1..=limits.seats)?,
                "playerIds" => party.player_ids = Some(player_ids(value)?),
                "context" => party.context = Some(context(value, limits.context_bytes)?),
                _ => others.push((key, value)),
            }
        }
        if party.player_ids.as_ref().is_some_and(|ids| ids.len() != party.seats as usize) {
            return Err(Invalid::new("playerIds", "must have exactly one id for each of seats"));
        }
        Ok((party, others))
    }
}

fn player_ids(value: &RawValue) -> Result<Vec<String>, Invalid> {
    let read = |id| {
        let id = field::filled_string("playerIds", id, LONGEST_PLAYER_ID)?;
        portable::check_string("playerIds", &id).map(|()| id)
    };
    field::array("playerIds", value)?.into_iter().map(read).collect()
}

/// A game server parses it, so it keeps the rules of `meta`.
fn context(value: &RawValue, most_bytes: usize) -> Result<Meta, Invalid> {
    if !value.get().starts_with('{') {
        return Err(Invalid::new("context", "must be an object or null"));
    }
    Meta::from_raw_within(value, most_bytes)
        .map_err(|invalid| Invalid { field: "context", ..invalid })
}
