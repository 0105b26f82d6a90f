//! One row with an address of each family.

use musterlist_api::VerificationMode;
use musterlist_registry::{Command, Listing, Reachability, Reply};

use crate::app::{LIFE, SILENCE, TestApp, delist, listing, put, with_secret};

const V4: &str = "10.0.0.1:1";
const V6: &str = "[fd00::1]:1";

fn both() -> [Listing; 2] {
    ["10.0.0.1", "fd00::1"].map(|source| with_secret(1, listing("a", source, 1)))
}

/// The row's `ip` and `port`, and then its `addresses`.
fn shown(app: &TestApp) -> Vec<String> {
    let addresses = app.row("a").into_iter().flat_map(|row| [vec![row.address()], row.addresses]);
    addresses.flatten().map(|address| address.to_string()).collect()
}

#[test]
fn each_address_has_its_own_probe_and_the_row_shows_those_that_pass() {
    for open in [false, true] {
        let mut app = TestApp::new(|app| app.open = open);
        let [v4, v6] = both();
        app.beat(&v6, 0).unwrap();
        app.round(0, None);
        let added = app.accept(&v4, 1).unwrap();
        assert_eq!((added.reachability, added.previous_address), (Reachability::Pending, None));
        assert_eq!(shown(&app), [V6]);
        app.round(1, None);
        assert_eq!((shown(&app), app.listed()), (vec![V4.into(), V4.into(), V6.into()], 1));

        app.round(300, None);
        for second in [301, 331, 361] {
            app.round(second, SILENCE);
        }
        assert_eq!(shown(&app), [V6]);
        assert!(matches!(app.beat(&v4, 380), Ok(Reachability::Failed { .. })));
        assert_eq!(app.beat(&v6, 380), Ok(Reachability::Passed));
        assert_eq!((app.apply(381, delist(&v4)), app.ids().len()), (Ok(Reply::Done), 0));
    }
}

#[test]
fn each_address_has_its_own_life() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    let [v4, v6] = both();
    app.beat(&v4, 0).and(app.beat(&v6, 50)).unwrap();
    app.tick(91);
    assert_eq!(shown(&app), [V6]);
    app.tick(141);
    assert!(app.ids().is_empty());
}

#[test]
fn without_the_entrys_secret_the_other_family_replaces_it() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    let [v4, v6] = both();
    for other in [with_secret(2, v6.clone()), listing("a", "fd00::1", 1)] {
        app.beat(&v4, 0).and(app.beat(&v6, 0)).and(app.beat(&other, 1)).unwrap();
        assert_eq!(shown(&app), [V6]);
    }
    let moved = app.accept(&listing("a", "10.0.0.1", 1), 2).unwrap();
    assert_eq!((shown(&app), moved.previous_address), (vec![V4.into()], V6.parse().ok()));
}

#[test]
fn a_heartbeat_is_unchanged_only_if_the_other_family_has_said_nothing_else_since() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    let [v4, mut v6] = both();
    app.beat(&v4, 0).and(app.beat(&v6, 0)).unwrap();
    assert!([&v4, &v6].iter().all(|at| app.0.unchanged("a", at.sender, at.digest).is_some()));
    (v6.row.players, v6.digest) = (1, 99);
    app.beat(&v6, 1).unwrap();
    let renew =
        Command::Renew { server_id: "a".into(), sender: v4.sender, digest: v4.digest, life: LIFE };
    assert_eq!(app.apply(2, renew), Ok(Reply::ListingNeeded));
    app.beat(&v4, 2).unwrap();
    assert_eq!(app.row("a").unwrap().players, 0);
}

#[test]
fn a_neighbour_takes_only_the_address_that_fails() {
    let mut app = TestApp::new(|app| app.open = true);
    let [v4, v6] = both();
    app.beat(&v6, 0).and(app.beat(&v4, 0)).unwrap();
    app.round(0, None);
    app.round(0, SILENCE);
    app.beat(&with_secret(2, listing("b", "10.0.0.1", 1)), 1).unwrap();
    app.round(1, None);
    assert_eq!((shown(&app), app.listed()), (vec![V6.into()], 2));
    assert!(app.beat(&v4, 2).is_err() && app.beat(&v6, 2).is_ok());
}

#[test]
fn rows_that_must_be_written_anew_expire_in_smaller_steps() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    for number in 0..100 {
        for (mut listing, life) in both().into_iter().zip([LIFE, 2 * LIFE]) {
            listing.row.server_id = format!("s{number}");
            app.apply(0, put(listing, life)).unwrap();
        }
    }
    app.tick(91);
    let rows = app.ids().into_iter().filter_map(|id| app.row(id));
    assert_eq!(rows.filter(|row| row.ip.is_ipv6()).count(), 64);
}
