//! The rules that a command can break.

use std::net::IpAddr;

use musterlist_api::Invalid;

/// The rule for which a command was refused. A refused command changes no entry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    /// The app does not accept the address.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// In an open app, the row's address is not the sender's, which this holds.
    #[error("ip must be absent or {0}, the address that this request came from, in an open app")]
    IpMismatch(IpAddr),
    /// A ban matches, with this reason.
    #[error("this server is banned: {}", .0.as_deref().unwrap_or("no reason was given"))]
    Banned(Option<String>),
    /// In an open app, the entry is another sender's.
    #[error(
        "this serverId belongs to another host, which alone can change or remove it; if that host is \
         in the same home, use another port"
    )]
    NotOwner,
    /// In an open app, another sender's entry is at this address and port.
    #[error(
        "another host is listed at this address and port, perhaps in the same home: use another \
         port, or wait until its entry has gone"
    )]
    AddressTaken,
    /// The app holds this many servers, which is its cap.
    #[error("this app already has its limit of {0} servers: its operator can raise that")]
    AppCap(u32),
    /// The sender, or its /48, hosts this many servers, which is its cap.
    #[error(
        "this address, or the network around it, already hosts its limit of {0} servers: stop one, \
         or ask the service's operator to raise the limit for your network"
    )]
    AddressCap(u32),
}
