//! How long an entry lives.

use std::time::Duration;

use musterlist_api::VerificationMode;
use musterlist_registry::{Command, Event, Listing, Moment, Removal, Renewal, Reply, Sender};

use crate::app::{LIFE, TestApp, at, listing, put};

#[test]
fn an_entry_expires_at_the_end_of_its_own_life_unless_renewed() {
    let mut app = TestApp::new(|_| {});
    let (a, b) = (listing("a", "10.0.0.1", 1), listing("b", "10.0.0.1", 2));
    app.beat(&a, 0).and(app.beat(&b, 1)).unwrap();
    let brief = put(listing("brief", "10.0.0.1", 3), LIFE / 6);
    app.apply(2, brief).unwrap();
    assert_eq!(app.0.next_tick(), at(17));
    let expired = app.0.apply(at(89), &Command::Tick).events;
    assert_eq!((app.ids(), expired), (vec!["a", "b"], vec![Event::Removed(Removal::Expired)]));
    app.beat(&b, 90).unwrap();
    app.tick(91);
    assert_eq!((app.ids(), app.0.next_tick()), (vec!["b"], at(180)));
}

#[test]
fn a_renewal_counts_only_for_the_stored_listing_and_its_source() {
    let mut app = TestApp::new(|_| {});
    app.beat(&listing("a", "10.0.0.1", 1), 0).unwrap();
    let mut renew = |id: &str, source: &str, digest| {
        let sender = Sender::at(source.parse().unwrap());
        app.apply(50, Command::Renew { server_id: id.into(), sender, digest, life: LIFE }).unwrap()
    };
    for (id, source, digest) in [("b", "10.0.0.1", 1), ("a", "10.0.0.2", 1), ("a", "10.0.0.1", 2)] {
        assert_eq!(renew(id, source, digest), Reply::ListingNeeded);
    }
    assert!(matches!(renew("a", "10.0.0.1", 1), Reply::Accepted(_)));
    assert!(app.0.next_tick() >= at(140));
}

#[test]
fn nothing_expires_during_a_grace() {
    let mut app = TestApp::new(|_| {});
    app.beat(&listing("a", "10.0.0.1", 1), 0).unwrap();
    app.apply(500, Command::Resume { grace: Duration::from_secs(40) }).unwrap();
    app.tick(539);
    assert_eq!((app.ids(), app.0.next_tick()), (vec!["a"], at(540)));
    app.tick(540);
    assert_eq!((app.ids().len(), app.0.next_tick()), (0, Moment::NEVER));
}

#[test]
fn a_mass_expiry_goes_in_bounded_steps_that_readers_see_before_any_compaction() {
    let mut app = TestApp::new(|app| app.verification = VerificationMode::None);
    for number in 0..2500 {
        app.beat(&listing(&format!("s{number}"), "10.0.0.1", 1), 0).unwrap();
    }
    let left = [(); 3].map(|()| {
        assert!(app.0.next_tick() <= at(91));
        app.tick(91);
        app.listed()
    });
    assert_eq!(left, [1476, 452, 0]);
    assert!(app.0.index().needs_compaction());
}

#[test]
fn a_skimmed_heartbeat_has_the_id_digest_and_life_of_the_parsed_one() {
    let sender = Sender::at("192.0.2.1".parse().unwrap());
    let mut digests = Vec::new();
    for (open, max_players) in [(false, None), (true, None), (true, Some(4))] {
        let app = TestApp::new(|app| (app.open, app.max_players) = (open, max_players));
        for fields in [
            r#""port":7777"#,
            r#""port":7777.0,"serverId":"","ip":"","ttl":0"#,
            r#""port":7777,"serverId":"attic","ttl":15.0,"meta":{"serverId":"x","ttl":20}"#,
            r#""port":7777,"serverId":null,"ip":"::ffff:192.0.2.1","ttl":9999"#,
            r#""port":1,"ip":"2001:DB8:0::1""#,
        ] {
            let body =
                format!(r#"{{"name":"A","players":9,"maxPlayers":0,"unlimited":true,{fields}}}"#);
            let parsed = Listing::parse(body.as_bytes(), sender, None, app.0.rules()).unwrap();
            let skimmed = Renewal::skim(body.as_bytes(), sender, None, app.0.rules(), LIFE);
            let (digest, life) = (parsed.digest, parsed.life(LIFE));
            assert_eq!(skimmed, Some(Renewal { server_id: parsed.row.server_id, digest, life }));
            assert!(!digests.contains(&digest), "other rules make another row");
            digests.push(digest);
        }
    }
}
