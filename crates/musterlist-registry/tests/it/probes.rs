//! When a server is probed, and what its verdicts do.

use std::num::NonZeroU16;

use musterlist_api::VerificationMode;
use musterlist_registry::{
    Command, Event, Listing, Moment, ProbeFailure, Reachability, Reply, Violation,
};

use crate::app::{LIFE, SILENCE, TestApp, at, claim, listing, put, rules};

#[test]
fn only_the_third_failure_in_a_row_hides_a_verified_server() {
    let mut app = TestApp::new(|_| {});
    let put = put(listing("a", "10.0.0.1", 1), LIFE);
    assert_eq!(app.0.apply(at(0), &put).events, [Event::ProbeDue]);
    assert_eq!(app.listed(), 0);
    let rounds =
        [(0, None), (300, SILENCE), (330, SILENCE), (360, None), (660, SILENCE), (690, SILENCE)];
    for (second, failure) in rounds {
        app.round(second, failure);
        assert_eq!(app.listed(), 1);
    }
    app.round(720, SILENCE);
    assert_eq!((app.listed(), app.0.next_probe()), (0, Moment::NEVER));
}

#[test]
fn the_jitter_spreads_rounds_from_270_to_330_seconds() {
    for (jitter, seconds) in [(0, 271), (u16::MAX, 331)] {
        let mut app = TestApp::new(|_| {});
        app.beat(&listing("a", "10.0.0.1", 1), 0).unwrap();
        let (server_id, lease) = app.claim(0).unwrap();
        app.apply(1, Command::Verdict { server_id, lease_end: lease.end, failure: None, jitter })
            .unwrap();
        assert_eq!(app.0.next_probe(), at(seconds));
    }
}

#[test]
fn an_unverified_server_is_probed_on_a_heartbeat_at_most_every_10_seconds() {
    let mut app = TestApp::new(|_| {});
    let a = listing("a", "10.0.0.1", 1);
    app.beat(&a, 0).unwrap();
    app.round(0, SILENCE);
    app.beat(&a, 9).unwrap();
    assert_eq!(app.claim(11), None);
    assert!(matches!(app.beat(&a, 12), Ok(Reachability::Failed { .. })));
    let round = app.claim(12).unwrap();
    assert!(matches!(app.beat(&a, 15), Ok(Reachability::Failed { .. })));
    assert_eq!(app.claim(15), None, "one round at a time");
    app.verdict(round, None, 16);
    assert_eq!(app.listed(), 1);
}

#[test]
fn the_first_claim_wins_and_a_round_with_no_verdict_comes_again() {
    let mut app = TestApp::new(|_| {});
    app.beat(&listing("a", "10.0.0.1", 1), 0).unwrap();
    let lost = app.claim(0).unwrap();
    assert_eq!(app.apply(9, claim("a")), Ok(Reply::Absent));
    let second = app.claim(11).unwrap();
    assert_eq!((app.verdict(lost, None, 12), app.listed()), (Reply::Absent, 0));
    assert_eq!((app.verdict(second.clone(), None, 12), app.listed()), (Reply::Done, 1));
    assert_eq!(app.verdict(second, SILENCE, 13), Reply::Absent);
}

#[test]
fn a_moved_server_starts_again_and_a_late_verdict_counts_for_nothing() {
    let old = listing("a", "10.0.0.1", 1);
    let other_query_port = Listing { query_port: NonZeroU16::new(5), digest: 5, ..old.clone() };
    for moved in [listing("a", "10.0.0.2", 1), listing("a", "10.0.0.1", 2), other_query_port] {
        let mut app = TestApp::new(|_| {});
        app.beat(&old, 0).unwrap();
        app.round(0, None);
        assert_eq!(app.beat(&Listing { digest: 77, ..old.clone() }, 1), Ok(Reachability::Passed));
        let late = app.claim(300).unwrap();
        assert_eq!(app.beat(&moved, 301), Ok(Reachability::Pending));
        assert_eq!((app.verdict(late, None, 302), app.listed()), (Reply::Absent, 0));
        assert_eq!(app.claim(302).unwrap().1.probe.target, moved.target());
    }
}

#[test]
fn a_full_enet_server_is_not_hidden_for_silence() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::Enet);
    let mut full = listing("a", "10.0.0.1", 1);
    full.row.players = 1;
    app.beat(&full, 0).unwrap();
    app.round(0, SILENCE);
    assert_eq!(app.listed(), 0, "it has to pass once");
    app.beat(&full, 11).unwrap();
    app.round(11, None);
    (1..=5).for_each(|n| app.round(11 + 300 * n, SILENCE));
    assert_eq!(app.listed(), 1);
    (0..3).for_each(|n| app.round(1811 + 30 * n, Some(ProbeFailure::Refused)));
    assert_eq!(app.listed(), 0);
}

#[test]
fn a_probe_that_was_not_sent_is_reported_and_hides_nobody() {
    let not_sent = Some(ProbeFailure::NotSent);
    let mut app = TestApp::new(|_| {});
    let a = listing("a", "10.0.0.1", 1);
    app.beat(&a, 0).unwrap();
    app.round(0, not_sent);
    let (mode, reachability) = (VerificationMode::UdpEcho, app.beat(&a, 11).unwrap());
    let answer = a.clone().answer(
        musterlist_registry::Acceptance {
            mode,
            reachability,
            previous_address: None,
            join_code: None,
        },
        LIFE,
    );
    assert!(answer.last_probe_error.unwrap().contains("a fault of the service"));
    app.round(11, None);
    (0..10).for_each(|n| app.round(311 + 30 * n, not_sent));
    assert_eq!(app.listed(), 1);
}

#[test]
fn a_new_mode_probes_everything_afresh() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    assert_eq!(app.beat(&listing("a", "10.0.0.1", 1), 0), Ok(Reachability::Waived));
    app.set_rules(rules(|_| {}), 5);
    assert_eq!(app.listed(), 0);
    let late = app.claim(5).unwrap();
    app.set_rules(rules(|app| app.verification = VerificationMode::None), 6);
    assert_eq!((app.verdict(late, SILENCE, 7), app.listed()), (Reply::Absent, 1));
}

#[test]
fn a_disabled_apps_servers_are_not_probed() {
    let mut app = TestApp::new(|_| {});
    app.beat(&listing("a", "10.0.0.1", 1), 0).unwrap();
    app.set_rules(rules(|app| app.disabled = true), 1);
    assert_eq!((app.claim(2), app.0.next_probe()), (None, Moment::NEVER));
    assert_eq!(app.apply(2, claim("a")), Ok(Reply::Absent));
}

#[test]
fn a_server_keeps_the_mode_that_it_picked_while_the_app_offers_it() {
    let offering = |default, other: &[_]| {
        rules(|app| (app.verification, app.other_verifications) = (default, other.into()))
    };
    let mut app = TestApp::new(|_| {});
    let picky = Listing { verify: Some(VerificationMode::Enet), ..listing("picky", "10.0.0.1", 1) };
    assert!(
        matches!(app.beat(&picky, 0), Err(Violation::Invalid(invalid)) if invalid.field == "verify")
    );
    app.set_rules(offering(VerificationMode::UdpEcho, &[VerificationMode::Enet]), 0);
    for (listing, mode) in [
        (picky, VerificationMode::Enet),
        (listing("plain", "10.0.0.1", 2), VerificationMode::UdpEcho),
    ] {
        assert_eq!(app.accept(&listing, 1).unwrap().mode, mode);
        let round = app.claim(1).unwrap();
        assert_eq!(round.1.probe.mode, mode);
        app.verdict(round, None, 1);
    }
    app.set_rules(offering(VerificationMode::A2s, &[VerificationMode::Enet]), 2);
    assert_eq!((app.row("picky").is_some(), app.row("plain")), (true, None));
    app.set_rules(offering(VerificationMode::A2s, &[]), 3);
    assert_eq!(app.ids(), ["plain"]);
}

#[test]
fn a_new_url_is_not_shown_until_it_has_passed() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::WebSocket);
    let mut server = listing("a", "10.0.0.1", 1);
    for (second, url, port) in [(0, "ws://a.test/", 80), (5, "wss://a.test/", 443)] {
        server.row.url = Some(url.into());
        server.digest = port.into();
        assert_eq!((app.beat(&server, second), app.listed()), (Ok(Reachability::Pending), 0));
        let round = app.claim(second).unwrap();
        assert_eq!(round.1.probe.addresses().0, ([10, 0, 0, 1], port).into());
        app.verdict(round, None, second);
        assert_eq!(app.row("a").unwrap().url.as_deref(), Some(url));
    }
}
