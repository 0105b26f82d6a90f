//! A server's identity public key.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::Invalid;

/// A server's X25519 public key: 64 hex digits on the wire, listed in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, pattern = "^[0-9a-fA-F]{64}$"))]
pub struct IdentityKey(pub [u8; 32]);

impl FromStr for IdentityKey {
    type Err = Invalid;

    fn from_str(digits: &str) -> Result<Self, Invalid> {
        hex::FromHex::from_hex(digits)
            .map(Self)
            .map_err(|_| Invalid::new("identityKey", "must be 64 hex digits"))
    }
}

impl TryFrom<String> for IdentityKey {
    type Error = Invalid;

    fn try_from(digits: String) -> Result<Self, Invalid> {
        digits.parse()
    }
}

impl fmt::Display for IdentityKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&hex::encode(self.0))
    }
}

impl Serialize for IdentityKey {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
