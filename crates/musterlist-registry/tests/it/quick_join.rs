//! Which server a quick-join takes.

use std::collections::BTreeSet;

use musterlist_api::joining::Party;
use musterlist_api::{Meta, Query, VerificationMode};
use musterlist_registry::{Command, Listing, QuickJoin, Requester, SeatRequest, Violation};

use crate::app::{TestApp, at, listing, trusted};

fn server(id: &str, source: &str, location: &str, players: u32) -> Listing {
    let mut server = listing(id, source, 1 + players as u16);
    (server.row.players, server.row.max_players) = (players, 100);
    server.row.meta = Some(Meta::default().with("location", location));
    server
}

fn app_with(is_open: bool, servers: impl IntoIterator<Item = Listing>) -> TestApp {
    let mut app = TestApp::new(|app| {
        (app.verification, app.open, app.max_per_address) = (VerificationMode::None, is_open, 100)
    });
    for server in servers {
        app.beat(&server, 0).unwrap();
    }
    app
}

/// The server on which the quick-join with this number gets its seats.
fn join(
    app: &mut TestApp,
    number: u64,
    seats: u32,
    filters: &Query,
    exclude: &[&str],
) -> Result<String, Violation> {
    let request =
        SeatRequest::new(format!("r{number}"), Requester::Backend, Party::of(seats), None, 0);
    let exclude = exclude.iter().map(|&id| id.into()).collect();
    let mut search =
        QuickJoin::new(filters.clone(), exclude, seats, number, app.0.rules().app.open);
    loop {
        let (query, scope) = search.query();
        let picked = search.candidates(&app.0, app.0.index().select(query, scope));
        if let Some(server) = search.next_attempt(picked)?
            && app.apply(1, Command::Reserve { request: request.clone(), server }).is_ok()
        {
            return Ok(app.0.reservation(&request.id, at(1)).unwrap().0.server_id.clone());
        }
    }
}

#[test]
fn it_takes_the_nearest_step_then_the_most_players_then_the_lowest_id() {
    let fleet = [
        ("near", "ams", 10),
        ("b", "fra", 20),
        ("a", "fra", 20),
        ("far", "nyc", 40),
        ("lost", "syd", 45),
    ];
    let mut app = app_with(
        false,
        fleet.map(|(id, location, players)| server(id, "10.0.0.1", location, players)),
    );
    let filters = Query::new().latency("ams", 25).latency("fra", 49).latency("nyc", 50);
    assert_eq!(join(&mut app, 100, 1, &Query::new(), &[]).unwrap(), "lost");
    assert_eq!(join(&mut app, 101, 1, &filters, &["a", "b"]).unwrap(), "near");
    let within = |ms| filters.clone().max_latency_ms(ms);
    assert_eq!(join(&mut app, 102, 1, &within(48), &[]).unwrap(), "near");
    assert_eq!(join(&mut app, 103, 1, &within(24), &[]), Err(Violation::NoSeats(None)));
    // Each of these parties leaves no room for another.
    let order = (0..6).map(|number| join(&mut app, number, 50, &filters, &[]).unwrap_or_default());
    assert_eq!(Vec::from_iter(order), ["a", "b", "near", "far", "lost", ""]);
}

#[test]
fn in_an_open_app_a_liar_gets_an_eighth_of_the_players() {
    // The liar has a whole /48, whose servers all claim more players than any other.
    let liars =
        (0..60).map(|n| server(&format!("liar{n}"), &format!("2001:db8:1:{n}::1"), "ams", 60));
    let honest =
        (0..12).map(|n| server(&format!("h{n:02}"), &format!("10.0.0.{n}"), "ams", 20 - n));
    let far = server("far", "10.0.1.1", "nyc", 70);
    let mut endless = server("endless", "10.0.1.2", "ams", 99);
    (endless.row.unlimited, endless.row.max_players) = (true, 0);
    let mut app = app_with(true, liars.chain(honest).chain([far, endless.clone()]));
    let filters = Query::new().latency("ams", 10).latency("nyc", 90);
    let picks = |app: &mut TestApp, first: u64, filters: &Query| -> BTreeSet<String> {
        (first..first + 16).map(|number| join(app, number, 1, filters, &[]).unwrap()).collect()
    };
    let expected = ["h00", "h01", "h02", "h03", "h04", "h05", "h06", "liar0"];
    assert_eq!(Vec::from_iter(picks(&mut app, 0, &filters)), expected);
    assert_eq!(Vec::from_iter(picks(&mut app, 16, &filters.clone().latency("ams", 200))), ["far"]);

    app.beat(&trusted(endless), 1).unwrap();
    assert!(picks(&mut app, 32, &filters).contains("endless"));
}
