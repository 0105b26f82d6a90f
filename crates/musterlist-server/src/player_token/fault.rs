//! Why a player token is refused.

use musterlist_api::reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TokenFault {
    #[error("the player token is not a JSON Web Token")]
    Malformed,
    #[error("a player token must be signed with ES256, or come from this service")]
    UnsupportedAlg,
    #[error("this app has no key for signed player tokens (player-key add)")]
    NoSigningKeys,
    #[error("this app has no key with the player token's kid (player-key list)")]
    UnknownKid,
    #[error("the player token's signature is wrong: get a new token")]
    BadSignature,
    #[error("a player token needs the claims aud, sub, iat and exp")]
    MissingClaim,
    #[error(
        "a player token's sub must be 1 to 128 of A-Z a-z 0-9 _ . : @ -, and not start with anon:"
    )]
    InvalidSub,
    #[error("a player token's aud must be text, and its iat and a later exp must be numbers")]
    InvalidClaims,
    #[error("the player token's aud is not this app's public id")]
    AudienceMismatch,
    #[error("the player token has expired: get a new one")]
    Expired,
    #[error("the player token is dated in the future: check its maker's clock")]
    NotYetValid,
    #[error("a player token may live for at most 7 days")]
    LifetimeTooLong,
    #[error("this app takes no anonymous player tokens (app set --player-tokens)")]
    AnonymousDisabled,
    #[error("this app takes no signed player tokens (app set --player-tokens)")]
    SignedDisabled,
}

impl TokenFault {
    /// Whether the app takes no token of this kind, so that a new one would not help.
    pub(crate) fn is_about_the_kind(self) -> bool {
        matches!(self, Self::AnonymousDisabled | Self::SignedDisabled)
    }

    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Malformed => "malformed_token",
            Self::UnsupportedAlg => "unsupported_alg",
            Self::NoSigningKeys => "no_signing_keys",
            Self::UnknownKid => "unknown_kid",
            Self::BadSignature => "bad_signature",
            Self::MissingClaim => "missing_claim",
            Self::InvalidSub => "invalid_sub",
            Self::InvalidClaims => "invalid_claims",
            Self::AudienceMismatch => "audience_mismatch",
            Self::Expired => "token_expired",
            Self::NotYetValid => "token_not_yet_valid",
            Self::LifetimeTooLong => "lifetime_too_long",
            Self::AnonymousDisabled => reason::ANONYMOUS_TOKENS_DISABLED,
            Self::SignedDisabled => reason::SIGNED_TOKENS_DISABLED,
        }
    }
}

#[test]
fn the_libraries_get_a_new_token_for_exactly_these_reasons() {
    use TokenFault::*;
    let faults = [
        Malformed,
        UnsupportedAlg,
        NoSigningKeys,
        UnknownKid,
        BadSignature,
        MissingClaim,
        InvalidSub,
        InvalidClaims,
        AudienceMismatch,
        Expired,
        NotYetValid,
        LifetimeTooLong,
    ];
    assert_eq!(faults.map(TokenFault::reason), reason::BAD_PLAYER_TOKEN);
}
