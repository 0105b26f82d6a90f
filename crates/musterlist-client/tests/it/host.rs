use std::time::{Duration, Instant};

use musterlist_client::{Description, Host, HostConfig, ListingState};
use serde_json::json;

use crate::fake::{Fake, Request, eventually};

fn start(fake: &Fake, port: u16) -> Host {
    let server = Description { name: "Attic".into(), port, ..Default::default() };
    Host::start(server, HostConfig::new().list(&fake.service, "dsc_x")).unwrap()
}

fn accept(request: Request, id: &str) {
    assert_eq!(request.line, "POST /v1/heartbeat HTTP/1.1");
    let answer = json!({"error": false, "serverId": id, "ip": "192.0.2.1", "expiresIn": 90,
                        "verificationMode": "none", "verified": null, "lastProbeError": null});
    request.answer("200 OK", answer);
}

#[track_caller]
fn reaches(host: &mut Host, state: ListingState) {
    eventually(|| (!host.poll().is_empty() && host.listing().state == state).then_some(()));
}

#[test]
fn a_failed_first_heartbeat_is_retried_and_changes_go_out_together_under_the_given_id() {
    let fake = Fake::new();
    let mut host = start(&fake, 1);
    fake.next().answer("503 Loading", "");
    reaches(&mut host, ListingState::Retrying);
    let (request, accepted) = (fake.next(), Instant::now());
    accept(request, "[given]");
    reaches(&mut host, ListingState::Listed);

    (1..=3).for_each(|players| host.update(|server| server.players = players).unwrap());
    assert!(host.update(|server| server.name.clear()).is_err());
    let request = fake.next();
    assert!(accepted.elapsed() >= Duration::from_secs(5));
    let expected =
        json!({"name": "Attic", "port": 1, "players": 3, "maxPlayers": 0, "serverId": "[given]"});
    assert_eq!(request.body, expected);

    drop(host);
    accept(request, "[given]");
    assert_eq!(fake.next().line, "DELETE /v1/servers/%5Bgiven%5D HTTP/1.1");
}

#[test]
fn hosting_again_at_once_waits_for_the_old_entry_to_go() {
    let fake = Fake::new();
    let mut host = start(&fake, 2);
    accept(fake.next(), "a");
    reaches(&mut host, ListingState::Listed);
    drop(host);
    let host = start(&fake, 2);

    let delist = fake.next();
    assert!(delist.line.starts_with("DELETE") && fake.stays_quiet());
    drop(delist);
    let again = fake.next();
    assert!(again.line.starts_with("DELETE"));
    again.answer("200 OK", r#"{"error":false,"serverId":"a","removed":true}"#);
    accept(fake.next(), "a");
    assert!(host.shutdown(Duration::from_millis(50)).is_err(), "this delist gets no answer");
}

#[test]
fn a_cap_is_told_and_the_token_is_not() {
    let fake = Fake::new();
    let mut host = start(&fake, 3);
    fake.next()
        .answer("409 Conflict", r#"{"error":true,"message":"10 at most","reason":"ip_cap"}"#);
    reaches(&mut host, ListingState::Capped);
    assert_eq!(host.listing().to_string(), "capped: 10 at most (HTTP 409)");
    assert!(
        !format!("{host:?} {:?}", HostConfig::new().list(&fake.service, "dsc_x")).contains("dsc_x")
    );
    assert_eq!(host.shutdown(Duration::MAX), Ok(()));
}
