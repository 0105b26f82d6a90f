//! Holds: their seats, caps, replays and ends, and whom they admit.

use std::time::Duration;

use musterlist_api::joining::Party;
use musterlist_api::{VerificationMode, Visibility};
use musterlist_registry::{
    Arrival, Command, Listing, Reply, Requester, Restorer, SeatRequest, SecretHash, ServerChoice,
    Violation,
};

use crate::app::{TestApp, at, delist, listing, with_secret};

fn app() -> TestApp {
    TestApp::new(|app| app.verification = VerificationMode::None)
}

/// The server `a` with these counts.
fn server(players: u32, max_players: u32) -> Listing {
    let mut server = listing("a", "10.0.0.1", 1);
    (server.row.players, server.row.max_players) = (players, max_players);
    Listing { digest: u64::from(players + 1) << 32 | u64::from(max_players), ..server }
}

fn seating(seated: &[(&str, u32)], mut server: Listing) -> Listing {
    server.seated = seated.iter().map(|&(id, count)| (id.to_owned(), count)).collect();
    Listing { digest: server.digest + 1000 * seated.len() as u64, ..server }
}

fn player(id: &str) -> Requester {
    Requester::Player { id: id.into(), anonymous_at: None }
}

fn anonymous(id: &str, ip: &str) -> Requester {
    Requester::Player { id: id.into(), anonymous_at: ip.parse().ok() }
}

fn request(id: &str, requester: Requester, seats: u32) -> SeatRequest {
    SeatRequest::new(id.into(), requester, Party::of(seats), None, 0)
}

fn on_a(request: SeatRequest) -> Command {
    Command::Reserve {
        request,
        server: ServerChoice::Named { server_id: "a".into(), join_code: None },
    }
}

fn reserve(id: &str, requester: Requester, seats: u32) -> Command {
    on_a(request(id, requester, seats))
}

fn release(id: &str, requester: Requester) -> Command {
    Command::Release { id: id.into(), requester }
}

/// How many seats the server `a` has left, which must be under 100.
fn free(app: &mut TestApp, second: u64) -> u32 {
    match app.apply(second, reserve("too-many", Requester::Backend, 100)) {
        Err(Violation::NoSeats(Some(free))) => free,
        other => panic!("{other:?}"),
    }
}

fn is_held(app: &TestApp, id: &str, second: u64) -> bool {
    app.0.reservation(id, at(second)).is_some_and(|(_, row_id)| row_id.is_some())
}

#[test]
fn a_party_gets_all_of_its_seats_or_none_and_the_row_does_not_show_them() {
    let mut app = app();
    app.beat(&server(5, 8), 0).unwrap();
    assert_eq!(app.apply(1, reserve("one", player("x"), 1)), Ok(Reply::Done));
    assert_eq!(app.apply(1, reserve("party", player("y"), 3)), Err(Violation::NoSeats(Some(2))));
    assert_eq!(app.apply(1, reserve("party", player("y"), 2)), Ok(Reply::Done));
    assert_eq!((free(&mut app, 1), app.row("a").unwrap().free_slots()), (0, 3));
    app.beat(&server(8, 8), 2).unwrap();
    assert_eq!(free(&mut app, 2), 0, "never negative");
}

#[test]
fn a_hold_ends_by_expiry_by_release_and_with_its_server() {
    let mut app = app();
    app.beat(&server(0, 8), 0).unwrap();
    let mut brief = request("brief", Requester::Backend, 1);
    brief.life = Duration::from_secs(5);
    for command in [on_a(brief), reserve("freed", player("x"), 2), reserve("kept", player("y"), 4)]
    {
        app.apply(1, command).unwrap();
    }
    assert_eq!(
        (is_held(&app, "brief", 5), is_held(&app, "brief", 6), app.0.next_tick()),
        (true, false, at(6))
    );
    assert_eq!(app.apply(6, release("freed", player("y"))), Ok(Reply::Absent));
    assert_eq!(app.apply(6, release("freed", player("x"))), Ok(Reply::Done));
    assert_eq!(free(&mut app, 6), 4);

    app.apply(7, delist(&server(0, 8))).unwrap();
    app.beat(&server(0, 8), 7).unwrap();
    assert!(!is_held(&app, "kept", 7));
    assert_eq!(free(&mut app, 7), 8);
}

#[test]
fn an_id_gives_its_first_result_for_ten_minutes_and_only_to_its_owner() {
    let mut app = app();
    app.beat(&server(0, 8), 0).unwrap();
    app.apply(0, reserve("mine", player("x"), 3))
        .and(app.apply(0, reserve("ours", Requester::Backend, 1)))
        .unwrap();
    assert_eq!(
        (app.apply(1, reserve("mine", player("x"), 1)), free(&mut app, 1)),
        (Ok(Reply::Replayed), 4)
    );
    for (id, stranger) in
        [("mine", player("y")), ("mine", Requester::Backend), ("ours", player("x"))]
    {
        assert_eq!(app.apply(1, reserve(id, stranger, 1)), Err(Violation::ReservationIdTaken));
    }
    assert_eq!(app.apply(599, reserve("mine", player("x"), 3)), Ok(Reply::Replayed));
    assert!(!is_held(&app, "mine", 599));
    assert_eq!(app.apply(601, reserve("mine", player("y"), 3)), Ok(Reply::Done));
    app.tick(1300);
    assert_eq!(app.0.snapshot_len(), 0);
}

#[test]
fn only_a_server_that_players_can_find_and_that_is_not_locked_can_be_reserved() {
    let mut app = TestApp::new(|_| {});
    let private = Listing { visibility: Visibility::Unlisted, ..server(0, 8) };
    let join_code = app.accept(&private, 0).unwrap().join_code;
    let with = |id, join_code| Command::Reserve {
        request: request(id, player(id), 1),
        server: ServerChoice::Named { server_id: "a".into(), join_code },
    };
    assert_eq!(app.apply(0, with("early", join_code)), Err(Violation::NoSuchServer));
    app.round(0, None);
    for wrong in [None, "0000-0000".parse().ok()] {
        assert_eq!(app.apply(1, with("guess", wrong)), Err(Violation::NoSuchServer));
    }
    let quick = Command::Reserve {
        request: request("quick", player("q"), 1),
        server: ServerChoice::FirstOf(vec!["a".into()]),
    };
    assert_eq!(app.apply(1, quick), Err(Violation::NoSeats(None)));
    assert_eq!(app.apply(1, with("friend", join_code)), Ok(Reply::Done));

    let mut locked = server(1, 8);
    locked.row.locked = true;
    app.beat(&locked, 2).unwrap();
    assert_eq!((free(&mut app, 2), is_held(&app, "friend", 2)), (0, true));
}

#[test]
fn a_player_has_two_holds_and_an_address_that_hoards_meets_its_cap_while_others_join() {
    let mut app = app();
    let mut endless = server(0, 0);
    endless.row.unlimited = true;
    app.beat(&endless, 0).unwrap();
    app.apply(1, reserve("1", player("x"), 1))
        .and(app.apply(1, reserve("2", player("x"), 1)))
        .unwrap();
    assert_eq!(
        app.apply(1, reserve("3", player("x"), 1)),
        Err(Violation::PlayerHolds { limit: 2, active: 2 })
    );
    assert_eq!(app.apply(1, reserve("2", player("x"), 1)), Ok(Reply::Replayed));

    let mut hoard =
        |id: String, ip: &str, seats| app.apply(1, reserve(&id, anonymous(&id, ip), seats));
    (0..64)
        .try_for_each(|n| hoard(format!("h{n}"), &format!("2001:db8:1:{}::1", n / 4), 8).map(drop))
        .unwrap();
    assert_eq!(
        hoard("more".into(), "2001:db8:1::2", 1),
        Err(Violation::AddressSeats { limit: 32, active: 32 })
    );
    assert_eq!(
        hoard("more".into(), "2001:db8:1:99::1", 1),
        Err(Violation::AddressSeats { limit: 512, active: 512 })
    );
    assert_eq!(hoard("other".into(), "2001:db8:2::1", 8), Ok(Reply::Done));
    assert_eq!(
        app.apply(62, reserve("later", anonymous("later", "2001:db8:1::1"), 8)),
        Ok(Reply::Done)
    );
}

#[test]
fn seated_players_count_once_and_against_no_cap() {
    let mut app = app();
    let mut elsewhere = listing("b", "10.0.0.2", 1);
    elsewhere.row.players = 1;
    app.beat(&server(0, 8), 0).unwrap();
    app.apply(1, reserve("r1", player("x"), 3))
        .and(app.apply(1, reserve("r2", player("x"), 1)))
        .unwrap();
    app.beat(&seating(&[("r1", 3)], elsewhere), 2).unwrap();
    for (players, seated, expected) in [
        (2, &[][..], 2),
        (2, &[("r1", 2)], 4),
        (2, &[("r1", 9), ("r2", 1), ("unknown", 1)], 4),
        (1, &[], 3),
        (6, &[("r1", 9), ("r2", 1)], 2),
    ] {
        app.beat(&seating(seated, server(players, 8)), 2).unwrap();
        assert_eq!(free(&mut app, 2), expected, "{players} {seated:?}");
    }
    assert_eq!(app.apply(3, reserve("r3", player("x"), 1)), Ok(Reply::Done));
}

#[test]
fn a_hold_admits_its_own_players_and_no_more() {
    let mut app = app();
    app.beat(&with_secret(1, server(0, 8)), 0).unwrap();
    let named = SeatRequest {
        player_ids: Some(vec!["p".into(), "q".into()]),
        ..request("named", player("x"), 2)
    };
    for command in
        [on_a(named), reserve("party", player("x"), 2), reserve("backend", Requester::Backend, 2)]
    {
        app.apply(0, command).unwrap();
    }
    let mut admit = |second, id: &str, player_id: &str, server_id: &str, secret: u32| {
        let secret = Some(SecretHash([secret; 4]));
        let arrival = Arrival {
            reservation_id: id.into(),
            player_id: player_id.into(),
            server_id: server_id.into(),
            secret,
        };
        app.apply(second, Command::Admit(arrival)) == Ok(Reply::Done)
    };
    assert!(!admit(1, "party", "thief", "b", 1) && !admit(1, "party", "thief", "a", 2));
    for (id, expected) in [
        ("named", [true, true, false, true]),
        ("party", [true, false, true, true]),
        ("backend", [true, true, false, true]),
    ] {
        assert_eq!(
            ["p", "q", "x", "p"].map(|player_id| admit(1, id, player_id, "a", 1)),
            expected,
            "{id}"
        );
    }
    assert!(!admit(61, "party", "x", "a", 1));
}

#[test]
fn memory_is_bounded_and_ended_holds_make_room_for_live_ones() {
    let mut app =
        TestApp::new(|app| (app.verification, app.max_servers) = (VerificationMode::None, 1));
    let mut endless = server(0, 0);
    endless.row.unlimited = true;
    app.beat(&endless, 0).unwrap();
    for number in 0..10_000 {
        let id = format!("released{number}");
        app.apply(1, reserve(&id, player("x"), 1))
            .and(app.apply(1, release(&id, player("x"))))
            .unwrap();
    }
    assert!(app.0.snapshot_len() < 6000 && app.0.reservation("released9999", at(1)).is_some());
    let mut outcomes =
        (0..6000).map(|number| app.apply(1, reserve(&format!("r{number}"), Requester::Backend, 1)));
    assert_eq!(outcomes.find(Result::is_err), Some(Err(Violation::HoldsFull)));

    app.apply(2, delist(&endless)).unwrap();
    let mut ticks = 0;
    while app.0.next_tick() < at(3) {
        app.tick(2);
        ticks += 1;
    }
    assert!(ticks > 1, "the holds of one server end in steps");
}

#[test]
fn holds_outlast_a_snapshot() {
    let mut app = app();
    app.beat(&server(0, 8), 0).unwrap();
    app.apply(1, reserve("r1", player("x"), 3))
        .and(app.apply(1, reserve("r2", player("x"), 1)))
        .unwrap();
    let hash = app.0.hash();
    let mut restorer = Restorer::new(app.0.rules().clone(), app.0.begin_snapshot());
    app.apply(2, release("r1", player("x"))).unwrap();
    for entry in app.0.read_snapshot(9).unwrap() {
        restorer.add(serde_json::from_str(&serde_json::to_string(&entry).unwrap()).unwrap());
    }
    while let Some(reservation) = app.0.read_snapshot_reservations(1).unwrap().pop() {
        restorer.add_reservation(reservation);
    }
    let mut restored = TestApp(restorer.finish());
    assert_eq!((restored.0.hash(), free(&mut restored, 3)), (hash, 4));
    assert!(matches!(
        restored.apply(3, reserve("r3", player("x"), 1)),
        Err(Violation::PlayerHolds { .. })
    ));
}
