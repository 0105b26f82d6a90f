//! How refusals look, in Rust and on the wire.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Input that breaks a rule. The message names the field and the rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {rule}")]
pub struct Invalid {
    /// What is wrong, by its name on the wire.
    pub field: &'static str,
    /// The rest of the sentence, such as "is required".
    pub rule: String,
}

impl Invalid {
    /// `field` breaks `rule`.
    pub fn new(field: &'static str, rule: impl Display) -> Self {
        Self { field, rule: rule.to_string() }
    }
}

/// The body of every answer that is not a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ErrorBody {
    /// Always `true`.
    pub error: bool,
    /// The cause and the cure, for people.
    pub message: String,
    /// A stable name for the cause, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cap that was reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
}

/// The values of [`ErrorBody::reason`].
pub mod reason {
    /// 409: the app holds as many servers as it may.
    pub const APP_CAP: &str = "self_hosted_cap";
    /// 409: this address hosts as many servers as it may.
    pub const ADDRESS_CAP: &str = "ip_cap";
    /// 400: in an open app, `ip` is not the sender's address.
    pub const IP_MISMATCH: &str = "ip_mismatch";
    /// 403: in an open app, the entry belongs to another address.
    pub const NOT_OWNER: &str = "not_owner";
    /// 403: the server id or the address is banned.
    pub const BANNED: &str = "banned";
}
