//! Ways in for the fuzzer to parsers that are otherwise private. Not part of the API.

use musterlist_api::VerificationMode;
use musterlist_api::admin::{App, PlayerKey, PlayerTokens};

use crate::player_token::{self, ServiceKey};
use crate::probe::{Step, exchange_for};

/// Restores `lines` under a right checksum, so that they are parsed, and uses the result.
pub fn saved_list(lines: &[u8]) {
    crate::store::fuzzing::saved_list(lines);
}

/// Whether `answer` passes a UDP probe in `mode` whose random bytes were all 7.
pub fn probe_passes(mode: VerificationMode, answer: &[u8]) -> bool {
    exchange_for(mode).is_some_and(|mut exchange| {
        exchange.open([7; 16]);
        matches!(exchange.receive(answer), Step::Passed(_))
    })
}

/// The one player token that the fuzzer's service has minted, and whether `token` passes there.
pub fn player_token_passes(token: &[u8], studio_key: &str) -> (String, bool) {
    let key = ServiceKey::new([7; 32]);
    let app = App {
        player_tokens: PlayerTokens::Both,
        player_keys: vec![PlayerKey { kid: "k".into(), pem: studio_key.into() }],
        ..App::new("dscp_a".into(), "a".into(), 0)
    };
    let minted = player_token::mint(&key, &app.public_id, "1", 0).token;
    (minted, player_token::verify(token, &app, Some(&key), 0).is_ok())
}
