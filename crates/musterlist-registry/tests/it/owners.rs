//! Caps, and who may change what.

use musterlist_registry::{Listing, Reply, Sender, Violation};

use crate::app::{TestApp, delist, listing, rules};

#[test]
fn only_in_an_open_app_does_an_entry_belong_to_its_sender() {
    for open in [false, true] {
        let mut app = TestApp::new(|app| app.open = open);
        app.beat(&listing("a", "fd00::1", 1), 0).unwrap();
        app.beat(&listing("a", "fd00::2", 1), 1).unwrap();
        let theft = app.beat(&listing("a", "fd00:0:0:1::1", 1), 2).err();
        let delist = delist(&listing("a", "10.0.0.1", 1));
        let expected = if open { Err(Violation::NotOwner) } else { Ok(Reply::Done) };
        assert_eq!((theft, app.apply(3, delist)), (expected.clone().err(), expected));
    }
}

#[test]
fn at_an_open_apps_cap_only_those_that_never_passed_make_room() {
    let mut app = TestApp::new(|app| (app.open, app.max_servers) = (true, 3));
    app.beat(&listing("real", "10.0.0.1", 1), 0).unwrap();
    app.round(0, None);
    for id in 2..=4 {
        app.beat(&listing(&format!("new{id}"), &format!("10.0.0.{id}"), 1), id).unwrap();
    }
    assert_eq!(app.ids(), ["new3", "new4", "real"]);
    app.round(3, None);
    app.round(4, None);
    assert_eq!(app.beat(&listing("late", "10.0.0.9", 1), 5), Err(Violation::AppCap(3)));
}

#[test]
fn a_48_may_host_sixteen_times_what_a_64_may() {
    let mut app = TestApp::new(|app| (app.open, app.max_per_address) = (true, 1));
    let mut beat = |id: &str, source: &str| app.beat(&listing(id, source, 1), 0).map(drop);
    (0..16).try_for_each(|n| beat(&format!("s{n}"), &format!("2001:db8:1:{n}::1"))).unwrap();
    assert_eq!(beat("x", "2001:db8:1:0::2"), Err(Violation::AddressCap(1)));
    assert_eq!(beat("x", "2001:db8:1:99::1"), Err(Violation::AddressCap(16)));
    assert_eq!(beat("x", "2001:db8:2::1"), Ok(()));
}

#[test]
fn a_host_at_its_cap_succeeds_its_own_entry_in_one_step() {
    let open = rules(|app| (app.open, app.max_per_address, app.max_servers) = (true, 1, 1));
    let parse = |id: &str, source: &str| {
        let body =
            format!(r#"{{"serverId":"{id}","name":"a","port":1,"players":0,"maxPlayers":1}}"#);
        Listing::parse(body.as_bytes(), Sender::at(source.parse().unwrap()), None, &open).unwrap()
    };
    let mut app = TestApp::new(|_| {});
    app.set_rules(open.clone(), 0);
    app.beat(&parse("192.0.2.9:1", "fd00::1"), 0).unwrap();
    app.round(0, None);
    assert_eq!(app.ids(), ["[fd00::1]:1"]);
    let stranger = app.beat(&parse("[fd00::1]:1", "fd00:0:0:1::1"), 1);
    assert_eq!((stranger, app.ids()), (Err(Violation::AppCap(1)), vec!["[fd00::1]:1"]));
    app.beat(&parse("[fd00::1]:1", "fd00::2"), 1).unwrap();
    assert_eq!(app.ids(), ["[fd00::2]:1"]);
    app.beat(&parse("restarted", "fd00::2"), 2).unwrap();
    assert_eq!(app.ids(), ["restarted"]);
}
