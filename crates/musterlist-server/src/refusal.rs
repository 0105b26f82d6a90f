//! Every way in which a request is turned down.

use std::time::Duration;

use axum::http::StatusCode;
use musterlist_api::{ErrorBody, Invalid, reason};
use musterlist_registry::Violation;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A write broke a rule about live servers.
    #[error(transparent)]
    Violation(#[from] Violation),
    #[error(
        "the token is missing or unknown: a server's starts with dsc_, comes from 'app create' or \
         'token create', and is sent as 'Authorization: Bearer TOKEN'"
    )]
    UnknownToken,
    #[error("this token was revoked: ask the service's operator for a new one")]
    RevokedToken,
    #[error("this token's app is disabled")]
    DisabledApp,
    #[error("{0}")]
    NotFound(String),
    #[error("this route does not take that method")]
    WrongMethod,
    #[error("{0}")]
    Conflict(String),
    #[error(
        "too many requests from this address, whose limit is {limit} {what} a minute: try again \
         in {} s", whole_seconds(*wait)
    )]
    RateLimited { what: &'static str, limit: u32, wait: Duration },
    #[error(
        "this address, or the network around it, has used up its share of the service's processor \
         time: try again in {} s", whole_seconds(*.0)
    )]
    OutOfTime(Duration),
    #[error(
        "this address, or the network around it, has reached its limit of bytes in requests under \
         way and in answers that it has not read: read those first"
    )]
    OutOfBytes,
    #[error("this address, or the network around it, has reached its limit of {0} connections")]
    OutOfConnections(u32),
    #[error("too many requests with an unknown token, of which an address may send 30 a minute: try \
         again in {} s", whole_seconds(*.0))]
    TokenFlood(Duration),
    /// The service cannot tell or cannot store, for the cause given.
    #[error("{0}")]
    Unavailable(String),
}

impl Refusal {
    pub(crate) fn loading() -> Self {
        Self::Unavailable("the service is starting: try again in a moment".into())
    }

    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Violation(violation) => match violation {
                Violation::Invalid(_) | Violation::IpMismatch(_) => StatusCode::BAD_REQUEST,
                Violation::Banned(_) | Violation::NotOwner | Violation::AddressTaken => {
                    StatusCode::FORBIDDEN
                }
                Violation::AppCap(_) | Violation::AddressCap(_) => StatusCode::CONFLICT,
            },
            Self::UnknownToken => StatusCode::UNAUTHORIZED,
            Self::RevokedToken | Self::DisabledApp => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::RateLimited { .. }
            | Self::OutOfTime(_)
            | Self::OutOfBytes
            | Self::OutOfConnections(_)
            | Self::TokenFlood(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub(crate) fn body(&self) -> ErrorBody {
        let (reason, limit) = match *self {
            Self::Violation(Violation::IpMismatch(_)) => (Some(reason::IP_MISMATCH), None),
            Self::Violation(Violation::Banned(_)) => (Some(reason::BANNED), None),
            Self::Violation(Violation::NotOwner | Violation::AddressTaken) => {
                (Some(reason::NOT_OWNER), None)
            }
            Self::Violation(Violation::AppCap(limit)) => (Some(reason::APP_CAP), Some(limit)),
            Self::Violation(Violation::AddressCap(limit)) => {
                (Some(reason::ADDRESS_CAP), Some(limit))
            }
            _ => (None, None),
        };
        ErrorBody { error: true, message: self.to_string(), reason: reason.map(Into::into), limit }
    }

    pub(crate) fn retry_after(&self) -> Option<u64> {
        match self {
            Self::RateLimited { wait, .. } | Self::OutOfTime(wait) | Self::TokenFlood(wait) => {
                Some(whole_seconds(*wait))
            }
            Self::Unavailable(_) | Self::OutOfBytes | Self::OutOfConnections(_) => Some(1),
            _ => None,
        }
    }

    /// The word for the refusal log, if this belongs there. Never anything that a stranger wrote.
    pub(crate) fn offence(&self) -> Option<&'static str> {
        match self {
            Self::UnknownToken => Some("bad-token"),
            Self::TokenFlood(_) => Some("bad-token-flood"),
            Self::RevokedToken => Some("revoked-token"),
            Self::Violation(Violation::Banned(_)) => Some("banned"),
            Self::Violation(Violation::NotOwner | Violation::AddressTaken) => Some("not-owner"),
            Self::Violation(Violation::IpMismatch(_)) => Some("ip-mismatch"),
            Self::RateLimited { .. }
            | Self::OutOfTime(_)
            | Self::OutOfBytes
            | Self::OutOfConnections(_) => Some("rate-limited"),
            _ => None,
        }
    }
}

/// Rounds up, so that waiting this long is always enough.
pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs() + u64::from(duration.subsec_nanos() > 0)
}
