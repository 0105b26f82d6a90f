//! What a party's leader passes on to its members.

use std::fmt;
use std::str::FromStr;

use super::is_reservation_id;
use crate::{Invalid, JoinCode, is_server_id};

/// Names a hold and its server, as `RESERVATION_ID@SERVER_ID` or `RESERVATION_ID~JOIN_CODE`.
///
/// It has no address, so whoever writes one can lead a player only to a server of the app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    /// The hold in which the member takes a seat.
    pub reservation_id: String,
    /// How the member finds the server.
    pub server: ServerKey,
}

/// What one server is looked up by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerKey {
    /// Its id, which finds only a public server.
    Id(String),
    /// Its join code.
    Code(JoinCode),
}

impl FromStr for Invitation {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new("the invitation", "is damaged: copy all of it again");
        let text = text.trim();
        let (id, server) = match (text.split_once('@'), text.split_once('~')) {
            (Some((id, server)), None) if is_server_id(server) => {
                (id, ServerKey::Id(server.into()))
            }
            (None, Some((id, code))) => (id, ServerKey::Code(code.parse().map_err(|_| invalid())?)),
            _ => return Err(invalid()),
        };
        is_reservation_id(id)
            .then(|| Self { reservation_id: id.into(), server })
            .ok_or_else(invalid)
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.server {
            ServerKey::Id(id) => write!(out, "{}@{id}", self.reservation_id),
            ServerKey::Code(code) => write!(out, "{}~{code}", self.reservation_id),
        }
    }
}

#[test]
fn an_invitation_reads_back_and_a_damaged_one_is_refused() {
    for text in ["r-1@[2001:db8::1]:7777", "r-1~K7QM-2XWD"] {
        assert_eq!(format!(" {text}\n").parse::<Invitation>().unwrap().to_string(), text);
    }
    for text in ["", "r-1", "@a", "r@", "r~K7QM", "r@a/b", "..@a", "r@a~K7QM-2XWD", "r\x1b@a"] {
        assert!(text.parse::<Invitation>().is_err(), "{text:?}");
    }
}
