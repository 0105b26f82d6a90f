//! Anonymous tokens. Signed ones are tested with another language's library, on the real service.

use super::*;

const DATE: u64 = 1_800_000_000;

fn app() -> App {
    App::new("dscp_a".into(), "a".into(), 0)
}

#[test]
fn an_anonymous_token_is_good_for_its_app_its_key_and_its_life_alone() {
    let key = ServiceKey::new([1; 32]);
    let minted = mint(&key, "dscp_a", "1234", DATE);
    let check = |app: &App, key, date| verify(minted.token.as_bytes(), app, key, date);
    let player = Player { id: "anon:1234".into(), is_anonymous: true };
    assert_eq!(check(&app(), Some(&key), DATE + 21_659), Ok(player));
    assert_eq!(check(&app(), Some(&key), DATE + 21_660), Err(TokenFault::Expired));
    assert_eq!(check(&app(), Some(&key), DATE - 61), Err(TokenFault::NotYetValid));
    let other_key = ServiceKey::new([2; 32]);
    for key in [None, Some(&other_key)] {
        assert_eq!(check(&app(), key, DATE), Err(TokenFault::BadSignature));
    }
    let other_app = App { public_id: "dscp_b".into(), ..app() };
    assert_eq!(check(&other_app, Some(&key), DATE), Err(TokenFault::AudienceMismatch));
    let signed_only = App { player_tokens: PlayerTokens::Signed, ..app() };
    assert_eq!(check(&signed_only, Some(&key), DATE), Err(TokenFault::AnonymousDisabled));
}

#[test]
fn no_change_of_one_bit_and_no_prefix_of_a_token_passes() {
    let key = ServiceKey::new([1; 32]);
    let token = mint(&key, "dscp_a", "1234", DATE).token.into_bytes();
    for position in 0..token.len() {
        assert!(verify(&token[..position], &app(), Some(&key), DATE).is_err());
        for bit in 0..8 {
            let mut forged = token.clone();
            forged[position] ^= 1 << bit;
            assert!(verify(&forged, &app(), Some(&key), DATE).is_err(), "{position} {bit}");
        }
    }
}
