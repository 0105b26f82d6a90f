//! Why a node is out of step with its cluster.

use std::fmt::Display;

use redis::{ErrorKind, RedisError};

use crate::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Cause {
    Unreachable,
    /// A wrong password, a missing permission or an untrusted certificate.
    Denied,
    ReadOnly,
    Full,
    /// Its settings would lose our data.
    Unsafe,
    /// The node cannot get from its copy to the log's head, so it has to load again.
    Behind,
    /// The store's catalog and the node's each have a change that the other lacks.
    Forked,
    /// The cluster has moved on to a version that this node does not know.
    Outdated,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(in crate::store) struct Fault {
    pub(super) cause: Cause,
    detail: String,
}

impl Cause {
    /// Its name in `/health`.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Unreachable => "valkey-unreachable",
            Self::Denied => "valkey-denied",
            Self::ReadOnly => "valkey-read-only",
            Self::Full => "valkey-full",
            Self::Unsafe => "valkey-unsafe",
            Self::Behind => "valkey-behind",
            Self::Forked => "valkey-conflict",
            Self::Outdated => "outdated",
            Self::Other => "valkey-error",
        }
    }

    /// Strangers read this, so it has no detail.
    pub(super) fn refusal(self) -> Refusal {
        let cure = match self {
            Self::Forked | Self::Outdated => "an operator must look at this node's log",
            _ => "try again soon",
        };
        Refusal::Unavailable(format!("the store did not confirm this ({}): {cure}", self.word()))
    }
}

impl Fault {
    pub(super) fn new(cause: Cause, detail: impl Display) -> Self {
        Self { cause, detail: detail.to_string() }
    }

    pub(super) fn behind(detail: impl Display) -> Self {
        Self::new(Cause::Behind, detail)
    }

    pub(super) fn outdated(what: &str, theirs: u32, ours: u32) -> Self {
        let detail = format_args!(
            "the cluster has {what} {theirs}, and this musterlist knows only {ours}: upgrade it"
        );
        Self::new(Cause::Outdated, detail)
    }

    pub(super) fn unreadable(cause: impl Display) -> Self {
        Self::new(Cause::Other, format_args!("it holds data that this node cannot read: {cause}"))
    }
}

impl From<RedisError> for Fault {
    fn from(error: RedisError) -> Self {
        if error.to_string().contains("CertificateRequired") {
            let cure = "it demands a client certificate, which a node does not have: set \
                        tls-auth-clients no, and let the password tell who may connect";
            return Self::new(Cause::Denied, cure);
        }
        // A pipeline wraps the errors of its commands.
        let refusals = error.clone().into_server_errors();
        let code = refusals.as_deref().and_then(<[_]>::first).map(|(_, refusal)| refusal.code());
        let cause = match code {
            Some("READONLY") => Cause::ReadOnly,
            Some("OOM") => Cause::Full,
            Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "DENIED") => Cause::Denied,
            Some("LOADING" | "BUSY" | "MASTERDOWN") => Cause::Unreachable,
            _ if error.kind() == ErrorKind::AuthenticationFailed => Cause::Denied,
            _ if error.to_string().contains("invalid peer certificate") => Cause::Denied,
            _ if error.is_io_error() => Cause::Unreachable,
            _ => Cause::Other,
        };
        Self::new(cause, error)
    }
}
