//! What a player shows a host in the game's own handshake.

use serde::Serialize;

use super::reservation::reservation_id;
use crate::{Invalid, field};

/// A player's claim to a seat, in the format of PingCore's SDK. Nothing in it is proven.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JoinTicket {
    /// The game's own number for its protocol.
    pub protocol_version: i32,
    /// 1 to 100 characters.
    pub player_id: String,
    /// `None` makes it a ticket of the kind `lan`.
    pub reservation_id: Option<String>,
    /// Up to 32 characters that the player chose: show them as text.
    pub display_name: Option<String>,
}

impl JoinTicket {
    /// The longest ticket.
    pub const MAX_BYTES: usize = 1024;

    /// A ticket with no display name.
    pub fn new(protocol_version: i32, player_id: String, reservation_id: Option<String>) -> Self {
        Self { protocol_version, player_id, reservation_id, display_name: None }
    }

    /// Reads a ticket strictly: an unknown key, a repeated key or a `null` is refused.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        let malformed = |rule| Invalid::new("the ticket", rule);
        if bytes.len() > Self::MAX_BYTES {
            return Err(malformed("must be at most 1,024 bytes"));
        }
        let mut members =
            field::members_of_body(bytes).map_err(|_| malformed("must be a JSON object"))?;
        let mut take = |key: &str| {
            let position = members.iter().position(|(name, _)| name == key)?;
            Some(members.swap_remove(position).1)
        };
        let mut required =
            |key| take(key).ok_or_else(|| Invalid::new(key, "is required in a ticket"));

        if required("v")?.get() != "1" {
            return Err(Invalid::new("v", "must be 1"));
        }
        let protocol_version = required("protocolVersion")?.get().parse();
        let mut ticket = Self::new(
            protocol_version
                .map_err(|_| Invalid::new("protocolVersion", "must be a 32-bit integer"))?,
            field::filled_string("playerId", required("playerId")?, 100)?,
            match &*field::string("kind", required("kind")?)? {
                "reservation" => Some(reservation_id(required("reservationId")?)?),
                "lan" => None,
                _ => return Err(Invalid::new("kind", "must be reservation or lan")),
            },
        );
        if let Some(value) = take("displayName") {
            let name = field::string("displayName", value)?;
            if name.chars().count() > 32 {
                return Err(Invalid::new("displayName", "must have at most 32 characters"));
            }
            ticket.display_name = Some(name.into_owned());
        }
        if members.is_empty() {
            Ok(ticket)
        } else {
            Err(malformed("must have no other key, and none twice"))
        }
    }

    /// The ticket as it travels, or the rule for which a host would refuse it.
    pub fn to_json(&self) -> Result<String, Invalid> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Wire<'a> {
            v: u8,
            kind: &'a str,
            protocol_version: i32,
            player_id: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            reservation_id: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            display_name: Option<&'a str>,
        }
        let wire = Wire {
            v: 1,
            kind: if self.reservation_id.is_some() { "reservation" } else { "lan" },
            protocol_version: self.protocol_version,
            player_id: &self.player_id,
            reservation_id: self.reservation_id.as_deref(),
            display_name: self.display_name.as_deref(),
        };
        let json = serde_json::to_string(&wire).expect("a ticket has only string keys");
        Self::parse(json.as_bytes()).map(|_| json)
    }
}
