//! Secrets, trusted tokens and join codes in an open app.

use musterlist_api::Visibility;
use musterlist_registry::{Listing, Reachability, Reply, Violation};

use crate::app::{SILENCE, TestApp, delist, listing, rules, trusted, with_secret};

fn open_app() -> TestApp {
    TestApp::new(|app| app.open = true)
}

fn unlisted(listing: Listing) -> Listing {
    Listing { visibility: Visibility::Unlisted, digest: !listing.digest, ..listing }
}

#[test]
fn a_secret_owns_its_entry_from_any_address() {
    let mut app = open_app();
    app.beat(&with_secret(1, listing("a", "10.0.0.1", 1)), 0).unwrap();
    app.round(0, None);
    for stranger in [listing("a", "10.0.0.1", 1), with_secret(2, listing("a", "10.0.0.1", 1))] {
        assert_eq!(app.beat(&stranger, 1), Err(Violation::NotOwner));
        assert_eq!(app.apply(1, delist(&stranger)), Err(Violation::NotOwner));
        let mut renamed = stranger;
        renamed.row.server_id = "b".into();
        assert_eq!(app.beat(&renamed, 1), Err(Violation::AddressTaken));
    }
    let moved = app.accept(&with_secret(1, listing("a", "10.9.0.1", 1)), 2).unwrap();
    assert_eq!(moved.previous_address, Some(([10, 0, 0, 1], 1).into()));
    assert_eq!(app.apply(3, delist(&with_secret(1, listing("a", "10.8.0.1", 1)))), Ok(Reply::Done));
}

#[test]
fn a_crashed_host_has_its_row_back_at_once_even_under_a_new_id() {
    let mut app = open_app();
    let host = with_secret(1, listing("a", "10.0.0.1", 1));
    app.beat(&host, 0).unwrap();
    app.round(0, None);
    assert_eq!(app.beat(&Listing { digest: 9, ..host }, 1), Ok(Reachability::Passed));
    app.beat(&with_secret(1, listing("b", "10.0.0.1", 1)), 2).unwrap();
    assert_eq!(app.ids(), ["b"]);
}

#[test]
fn an_unverified_entry_gives_way_at_its_own_address_and_leaves_its_code_to_nobody() {
    for id in ["a", "b"] {
        let mut app = open_app();
        let first = app.accept(&unlisted(with_secret(1, listing("a", "10.0.0.1", 1))), 0).unwrap();
        app.round(0, SILENCE);
        assert_eq!(
            app.beat(&with_secret(2, listing("a", "10.0.0.2", 1)), 1),
            Err(Violation::NotOwner)
        );
        let newcomer = app.accept(&with_secret(2, listing(id, "10.0.0.1", 1)), 1).unwrap();
        assert_eq!((newcomer.reachability, newcomer.join_code), (Reachability::Pending, None));
        app.round(1, None);
        assert_eq!(
            (app.ids(), app.0.row_with_join_code(first.join_code.unwrap())),
            (vec![id], None)
        );
    }
}

#[test]
fn a_secret_does_not_carry_a_host_past_the_cap_of_its_new_address() {
    let mut app = TestApp::new(|app| (app.open, app.max_per_address) = (true, 1));
    app.beat(&listing("resident", "10.0.0.1", 1), 0).unwrap();
    app.beat(&listing("resident6", "fd00::1", 1), 0).unwrap();
    app.beat(&with_secret(1, listing("a", "10.0.0.2", 2)), 0).unwrap();
    for full in ["10.0.0.1", "fd00::2"] {
        assert_eq!(
            app.beat(&with_secret(1, listing("a", full, 2)), 1),
            Err(Violation::AddressCap(1))
        );
    }
    app.beat(&with_secret(1, listing("a", "10.0.0.2", 3)), 1).unwrap();
}

#[test]
fn a_trusted_token_acts_as_in_a_closed_app_and_never_loses_to_a_player() {
    let mut app =
        TestApp::new(|app| (app.open, app.max_per_address, app.max_servers) = (true, 1, 4));
    let squatter = unlisted(with_secret(1, listing("eu-1", "10.0.0.9", 1)));
    app.beat(&squatter, 0).unwrap();
    app.round(0, None);
    for (id, port) in [("eu-1", 1), ("eu-2", 1), ("eu-3", 2)] {
        let mut official = trusted(listing(id, "10.0.0.1", port));
        official.row.ip = [10, 0, 0, 9].into();
        official.row.max_players = 1000;
        assert_eq!(app.accept(&official, 1).unwrap().join_code, None);
    }
    // None of them has passed, which would let a player take the place of another player.
    assert_eq!(app.beat(&squatter, 2), Err(Violation::NotOwner));
    assert_eq!(app.apply(2, delist(&squatter)), Err(Violation::NotOwner));
    assert_eq!(app.beat(&listing("other", "10.0.0.9", 1), 2), Err(Violation::AddressTaken));
    app.beat(&listing("player", "10.0.0.1", 9), 2).unwrap();
    app.beat(&listing("later", "10.0.0.2", 9), 2).unwrap();
    assert_eq!(app.ids(), ["eu-1", "eu-2", "eu-3", "later"]);
    assert_eq!(app.apply(3, delist(&trusted(listing("later", "10.0.0.1", 1)))), Ok(Reply::Done));
}

#[test]
fn when_an_app_opens_a_trusted_server_keeps_a_shared_address() {
    let mut app = TestApp::new(|_| {});
    for id in ["a", "m", "z"] {
        app.beat(&trusted(listing(&format!("{id}-official"), "10.0.0.1", 1)), 0).unwrap();
        app.beat(&listing(id, "10.0.0.1", 1), 0).unwrap();
    }
    app.set_rules(rules(|app| app.open = true), 1);
    assert_eq!(app.ids(), ["a-official", "m-official", "z-official"]);
}

#[test]
fn lowering_the_most_players_removes_the_players_servers_that_claim_more() {
    let mut app = open_app();
    for mut server in [listing("big", "10.0.0.1", 1), trusted(listing("official", "10.0.0.1", 2))] {
        server.row.max_players = 128;
        app.beat(&server, 0).unwrap();
    }
    app.beat(&listing("small", "10.0.0.1", 3), 0).unwrap();
    app.set_rules(rules(|app| (app.open, app.max_players) = (true, Some(8))), 1);
    assert_eq!(app.ids(), ["official", "small"]);
}

#[test]
fn a_join_code_is_unique_lasts_for_its_entrys_life_and_finds_only_what_can_be_reached() {
    let mut app = open_app();
    let host = with_secret(1, listing("a", "10.0.0.1", 1));
    assert_eq!(app.accept(&host, 0).unwrap().join_code, None);
    let code = app.accept(&unlisted(host.clone()), 0).unwrap().join_code.unwrap();
    assert_eq!(app.0.row_with_join_code(code), None);
    app.round(0, None);
    assert_eq!((app.0.row_with_join_code(code), app.listed()), (app.0.index().row_id("a"), 0));

    // Every put of these tests has the same random number.
    let other = app.accept(&unlisted(listing("b", "10.0.0.2", 1)), 1).unwrap().join_code;
    assert!(other.is_some_and(|other| other != code));
    assert_eq!((app.accept(&host, 2).unwrap().join_code, app.listed()), (Some(code), 1));
    assert!(app.0.row_with_join_code(code).is_some());
    app.tick(93);
    assert_eq!(app.0.row_with_join_code(code), None);
}
