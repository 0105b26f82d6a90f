//! By which families a server may be listed.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use musterlist_api::Family;

use crate::{Description, Error, ReasonCode};

/// The ways to the service that suit a game which is bound to `bind`. `None` is whichever family
/// that address calls for.
///
/// Our own echo port passes a probe whether or not the game is there, so both families are tried
/// only for a game that says that it has both.
pub(super) fn candidates(bind: Option<IpAddr>, only: Option<Family>) -> Vec<Option<Family>> {
    if only.is_none() && bind == Some(Ipv6Addr::UNSPECIFIED.into()) {
        vec![Some(Family::V4), Some(Family::V6)]
    } else {
        vec![only]
    }
}

/// A given address is the only one. So is a mapped port: it belongs to one router's NAT, and
/// nothing says that the game is behind it in the other family.
pub(super) fn may_have_both(server: &Description) -> bool {
    server.ip.is_none() && super::game_port(server) == server.port
}

/// The family to use if there can be only one. IPv4 reaches the most players.
pub(super) fn preferred(server: &Description) -> Family {
    server.ip.map_or(Family::V4, Family::of)
}

/// What `/v1/whoami` has told of the service, by one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Support {
    /// It has not been asked, or gave no answer.
    Unknown,
    /// It does not have that route. It would list a private game in public, and flip one row
    /// between two families.
    Old,
    /// It knows private games and second addresses.
    Current,
}

impl Support {
    pub(super) fn of<T>(whoami: &Result<T, Error>) -> Self {
        let Err(error) = whoami else { return Self::Current };
        // A proxy that knows only the old routes has its own way to refuse a new one.
        let is_refused = matches!(error.status(), Some(300..=407));
        let code = error.reason_code();
        if is_refused || matches!(code, ReasonCode::ServiceTooOld | ReasonCode::UnexpectedAnswer) {
            Self::Old
        } else {
            Self::Unknown
        }
    }
}

/// The description's own id, unless it is one of the form `ip:port`, which an open app replaces.
pub(super) fn chosen_id(server: &Description) -> Option<&str> {
    server.server_id.as_deref().filter(|id| id.parse::<SocketAddr>().is_err())
}
