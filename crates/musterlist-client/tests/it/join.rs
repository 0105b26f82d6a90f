use std::time::Duration;

use musterlist_client::{Join, JoinConfig, JoinTarget, Player, Query, ReasonCode};
use serde_json::json;

use crate::fake::{Fake, eventually};

fn start(fake: &Fake, target: JoinTarget) -> Join {
    Join::start(target, JoinConfig::new(&fake.service, "dscp_x", 1).player(Player::another()))
        .unwrap()
}

#[test]
fn an_old_service_is_named_as_the_cause() {
    let code = JoinTarget::Code("K7QM-2XWD".parse().unwrap());
    for target in [code, JoinTarget::Server("den".into()), JoinTarget::Quick(Query::new())] {
        let fake = Fake::new();
        let mut join = start(&fake, target);
        for _ in 0..2 {
            fake.next().answer("404 Not Found", json!({"error": true, "message": "no such route"}));
        }
        let error = eventually(|| join.poll()).unwrap_err();
        assert_eq!(error.reason_code(), ReasonCode::ServiceTooOld);
    }
}

#[test]
fn a_cancel_does_not_wait_for_a_request_that_holds_no_seats() {
    let fake = Fake::new();
    let join = start(&fake, JoinTarget::Server("den".into()));
    let request = fake.next();
    assert!(request.line.starts_with("POST /v1/apps/dscp_x/player-tokens "));
    join.cancel(Duration::from_secs(1)).unwrap();
    request.expect_hang_up();
    assert!(!fake.was_called());
}
