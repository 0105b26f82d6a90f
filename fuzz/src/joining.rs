//! What players send on their way into a game.

use musterlist_api::joining::{JoinTicket, PartyLimits, QuickJoinRequest, ReservationRequest};
use musterlist_server::fuzzing::player_token_passes;

/// Its private half was thrown away, so no token can have its signature.
const STUDIO_KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAElHnR2FUVs0p86xMuHpE5c1d56tLf
sWZ5k80xkcNiJZukG+VM2GYJZwGnhJmZv35quy8a7bNCxgKGbvi+4Rh5rw==
-----END PUBLIC KEY-----
";

/// Only the token that the service has minted passes.
pub fn player_token(data: &[u8]) {
    let (minted, passes) = player_token_passes(data, STUDIO_KEY);
    assert_eq!(passes, data == minted.as_bytes());
}

/// A ticket that is read can be written, and reads the same again.
pub fn ticket(data: &[u8]) {
    let Ok(ticket) = JoinTicket::parse(data) else { return };
    assert_eq!(JoinTicket::parse(ticket.to_json().unwrap().as_bytes()), Ok(ticket));
}

/// What a player may ask keeps its limits, and means the same when our own client sends it.
pub fn seat_request(data: &[u8]) {
    let limits = PartyLimits::PLAYER;
    if let Ok(request) = ReservationRequest::parse(data, limits) {
        assert!((1..=limits.seats).contains(&request.party.seats));
        assert_eq!(ReservationRequest::parse(&request.to_json(), limits), Ok(request));
    }
    if let Ok(request) = QuickJoinRequest::parse(data, limits)
        && let Ok(body) = request.to_json()
    {
        let again = QuickJoinRequest::parse(&body, limits).unwrap();
        assert_eq!(again.to_json(), Ok(body));
        assert_eq!(
            (again.party, again.filters.meta.len()),
            (request.party, request.filters.meta.len())
        );
    }
}
