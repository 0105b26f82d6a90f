//! What can go wrong, with its cause and its cure.

use std::time::Duration;

use musterlist_api::{ErrorBody, Invalid};

/// A failure. Its text can hold what a service sent, so show it as text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, or a server's description, breaks a rule.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A token or a key would have crossed the network in the clear.
    #[error(
        "{url} is plain HTTP, on which others can read tokens and change keys: use https://, or \
         allow plain HTTP (--plain-http) on a network that you trust"
    )]
    PlainHttp {
        /// The service's base URL.
        url: String,
    },
    /// No answer came.
    #[error("cannot reach {url}: {cause}")]
    Unreachable {
        /// What was tried.
        url: String,
        /// What happened, and what to check.
        cause: String,
    },
    /// The service could not prove who it is, or does not speak TLS.
    #[error("TLS with {url} failed: {cause}")]
    Tls {
        /// What was tried.
        url: String,
        /// What happened, and what to check.
        cause: String,
    },
    /// The service, or a proxy before it, answered with an error.
    #[error("{} (HTTP {status})", body.message)]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The service's explanation or, if it gave none, ours.
        body: Box<ErrorBody>,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// What answered does not speak our protocol.
    #[error("{url} did not answer like a musterlist service ({cause}): check the URL")]
    Unexpected {
        /// What was tried.
        url: String,
        /// What was wrong with the answer.
        cause: String,
    },
    /// Keys were asked of an app in which anyone can list a server.
    #[error(
        "{app} is an open app, where anyone can list any key: take keys only from an app whose \
         token is secret"
    )]
    OpenApp {
        /// The app's public id.
        app: String,
    },
    /// This machine refused a socket, a thread or a file.
    #[error("cannot {action}: {cause}")]
    System {
        /// What we tried to do.
        action: String,
        /// What the system said.
        cause: String,
    },
}

impl Error {
    pub(crate) fn system(action: impl Into<String>, cause: impl ToString) -> Self {
        Self::System { action: action.into(), cause: cause.to_string() }
    }

    /// The HTTP status, if the service answered with an error.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// How long the service asked us to wait before trying again.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}
