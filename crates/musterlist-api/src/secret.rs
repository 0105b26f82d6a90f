//! The secret by which a host shows that an entry is its own.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;

/// 16 to 128 printable ASCII characters that the host chooses. `Debug` does not show them.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerSecret(String);

impl ServerSecret {
    /// The header that carries it, in heartbeats and delists.
    pub const HEADER: &str = "Server-Secret";

    /// The secret itself, which belongs in no log.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl FromStr for ServerSecret {
    type Err = Invalid;

    /// Outer white space is dropped, as HTTP would drop it.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let secret = text.trim_ascii();
        let is_printable = secret.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if is_printable && (16..=128).contains(&secret.len()) {
            return Ok(Self(secret.to_owned()));
        }
        Err(Invalid::new(Self::HEADER, "must be 16 to 128 printable ASCII characters"))
    }
}

impl fmt::Debug for ServerSecret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("ServerSecret(..)")
    }
}
