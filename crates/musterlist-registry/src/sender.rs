//! Who a heartbeat or a delist is from.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// All that a request shows of its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    /// The address that it came from.
    pub source: IpAddr,
    /// Its `Server-Secret`.
    pub secret: Option<SecretHash>,
    /// Whether its token is one that players do not have.
    pub is_trusted: bool,
}

impl Sender {
    /// A sender with no secret, whose token is not trusted.
    pub fn at(source: IpAddr) -> Self {
        Self { source, secret: None, is_trusted: false }
    }
}

/// The first half of a secret's SHA-256, which is all that is kept of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretHash(pub [u32; 4]);
