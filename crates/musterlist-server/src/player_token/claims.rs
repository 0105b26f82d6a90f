//! What a player token says, once its signature has been checked.

use serde::Deserialize;
use serde_json::Value;

use super::fault::TokenFault;

pub(super) const ANONYMOUS_PREFIX: &str = "anon:";
/// How far the clock of whoever made a token may be from ours.
const LEEWAY_SECONDS: f64 = 60.0;
const LONGEST_LIFE_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// Each is read as any JSON, since a claim of the wrong type has a reason of its own.
#[derive(Deserialize)]
pub(super) struct Claims {
    aud: Option<Value>,
    sub: Option<Value>,
    iat: Option<Value>,
    exp: Option<Value>,
    nbf: Option<Value>,
}

impl Claims {
    /// The player's id, if the claims hold for the app `public_id` on the `date`.
    pub(super) fn subject(
        self,
        public_id: &str,
        is_anonymous: bool,
        date: u64,
    ) -> Result<String, TokenFault> {
        let Self { aud: Some(aud), sub: Some(sub), iat: Some(iat), exp: Some(exp), nbf } = self
        else {
            return Err(TokenFault::MissingClaim);
        };
        let subject = match sub {
            Value::String(id)
                if is_player_id(&id) && id.starts_with(ANONYMOUS_PREFIX) == is_anonymous =>
            {
                id
            }
            _ => return Err(TokenFault::InvalidSub),
        };
        let seconds = |claim: &Value| claim.as_f64().ok_or(TokenFault::InvalidClaims);
        let (issued, expiry) = (seconds(&iat)?, seconds(&exp)?);
        let start = nbf.as_ref().map_or(Ok(issued), seconds)?.max(issued);
        let audiences = aud.as_array().map_or(std::slice::from_ref(&aud), Vec::as_slice);
        let now = date as f64;
        let faults = [
            (!audiences.iter().all(Value::is_string), TokenFault::InvalidClaims),
            (audiences.iter().all(|audience| audience != public_id), TokenFault::AudienceMismatch),
            (expiry + LEEWAY_SECONDS <= now, TokenFault::Expired),
            (start - LEEWAY_SECONDS > now, TokenFault::NotYetValid),
            (expiry <= issued, TokenFault::InvalidClaims),
            (expiry - issued > LONGEST_LIFE_SECONDS, TokenFault::LifetimeTooLong),
        ];
        faults.into_iter().find(|&(holds, _)| holds).map_or(Ok(subject), |(_, fault)| Err(fault))
    }
}

fn is_player_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:@-".contains(&byte))
}
