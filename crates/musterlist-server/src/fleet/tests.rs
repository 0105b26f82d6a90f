//! A fleet in virtual time, with no sockets: a ticket stands for a round of probes.

use musterlist_api::admin::App;
use musterlist_api::{Heartbeat, VerificationMode};
use proptest::prelude::*;

use super::*;
use crate::catalog::AppRecord;
use crate::probe::Failure;
use crate::refusal::Refusal;

const SILENCE: Result<(), Failure> = Err(Failure::Silence);

fn at(seconds: u64) -> Moment {
    Moment::START + Duration::from_secs(seconds)
}

fn rules(adjust: impl FnOnce(&mut App)) -> Arc<Rules> {
    let mut app = App { allow_private: true, ..App::new("dscp_a".into(), "a".into(), 0) };
    adjust(&mut app);
    Arc::new(Rules::new(&AppRecord::new(app)))
}

fn listing(id: &str, source: &str, port: u16) -> Listing {
    let source = source.parse().unwrap();
    let beat = Heartbeat { server_id: Some(id.into()), port, max_players: 1, ..Default::default() };
    Listing { row: beat.into_row(source), source, query_port: None, digest: port.into() }
}

impl Fleet {
    fn beat(&mut self, listing: &Listing, second: u64) -> Result<Check, Refusal> {
        self.commit(listing, at(second), at(second + 90))
    }

    /// Runs the round that falls due exactly at `second`.
    #[track_caller]
    fn round(&mut self, second: u64, outcome: Result<(), Failure>) {
        assert_eq!(self.take_round(at(second) - Duration::from_micros(1)), None);
        let ticket = self.take_round(at(second)).unwrap();
        self.finish_round(&ticket, outcome, at(second), 0.5);
    }

    fn listed(&self) -> u32 {
        self.index.counts().listed
    }

    fn has(&self, id: &str) -> bool {
        self.index.slot(id).is_some()
    }
}

#[test]
fn an_entry_expires_at_its_deadline_unless_renewed_meanwhile() {
    let mut fleet = Fleet::new(rules(|_| {}));
    let (a, b) = (listing("a", "10.0.0.1", 1), listing("b", "10.0.0.1", 2));
    fleet.beat(&a, 0).and(fleet.beat(&b, 0)).unwrap();
    assert_eq!(fleet.overdue(at(90) - Duration::from_micros(1)), []);
    let overdue = fleet.overdue(at(90));
    fleet.beat(&b, 90).unwrap();
    fleet.expire(&overdue, at(90));
    assert_eq!((fleet.has("a"), fleet.has("b")), (false, true));
}

#[test]
fn only_the_third_failure_in_a_row_hides_a_verified_server() {
    let mut fleet = Fleet::new(rules(|_| {}));
    assert_eq!(fleet.beat(&listing("a", "10.0.0.1", 1), 0), Ok(Check::Pending));
    assert_eq!(fleet.listed(), 0);
    let rounds = [
        (0, Ok(())),
        (300, SILENCE),
        (330, SILENCE),
        (360, Ok(())),
        (660, SILENCE),
        (690, SILENCE),
    ];
    for (second, outcome) in rounds {
        fleet.round(second, outcome);
        assert_eq!(fleet.listed(), 1);
    }
    fleet.round(720, SILENCE);
    assert_eq!((fleet.listed(), fleet.take_round(at(9999))), (0, None));
    let waits = [0.0, 1.0].map(|jitter| Check::Passed.next_round(jitter).unwrap().as_secs());
    assert_eq!(waits, [270, 330]);
}

#[test]
fn an_unverified_server_is_probed_on_a_heartbeat_at_most_every_10_seconds() {
    let mut fleet = Fleet::new(rules(|_| {}));
    let a = listing("a", "10.0.0.1", 1);
    fleet.beat(&a, 0).unwrap();
    fleet.round(0, SILENCE);
    fleet.beat(&a, 9).unwrap();
    assert_eq!(fleet.take_round(at(11)), None);
    assert!(matches!(fleet.beat(&a, 12), Ok(Check::Failed { .. })));
    let ticket = fleet.take_round(at(12)).unwrap();
    assert!(matches!(fleet.beat(&a, 30), Ok(Check::Failed { .. })));
    assert_eq!(fleet.take_round(at(30)), None, "one round at a time");
    fleet.finish_round(&ticket, Ok(()), at(30), 0.5);
    assert_eq!(fleet.listed(), 1);
}

#[test]
fn a_moved_server_starts_again_and_a_late_verdict_counts_for_nothing() {
    let old = listing("a", "10.0.0.1", 1);
    let other_query_port = Listing { query_port: NonZeroU16::new(5), digest: 5, ..old.clone() };
    for moved in [listing("a", "10.0.0.2", 1), listing("a", "10.0.0.1", 2), other_query_port] {
        let mut fleet = Fleet::new(rules(|_| {}));
        fleet.beat(&old, 0).unwrap();
        fleet.round(0, Ok(()));
        assert_eq!(fleet.beat(&Listing { digest: 77, ..old.clone() }, 1), Ok(Check::Passed));
        let late = fleet.take_round(at(300)).unwrap();
        assert_eq!(fleet.beat(&moved, 301), Ok(Check::Pending));
        fleet.finish_round(&late, Ok(()), at(302), 0.5);
        assert_eq!(fleet.listed(), 0);
        assert_eq!(fleet.take_round(at(302)).unwrap().target, moved.target());
    }
}

#[test]
fn a_full_enet_server_is_not_hidden_for_silence() {
    let mut fleet = Fleet::new(rules(|app| app.verification = VerificationMode::Enet));
    let mut full = listing("a", "10.0.0.1", 1);
    full.row.players = 1;
    fleet.beat(&full, 0).unwrap();
    fleet.round(0, SILENCE);
    assert_eq!(fleet.listed(), 0, "it has to pass once");
    fleet.beat(&full, 10).unwrap();
    fleet.round(10, Ok(()));
    (1..=5).for_each(|n| fleet.round(10 + 300 * n, SILENCE));
    assert_eq!(fleet.listed(), 1);
    (0..3).for_each(|n| fleet.round(1810 + 30 * n, Err(Failure::Refused)));
    assert_eq!(fleet.listed(), 0);
}

#[test]
fn a_new_mode_checks_everything_afresh() {
    let unchecked = rules(|app| app.verification = VerificationMode::None);
    let mut fleet = Fleet::new(unchecked.clone());
    assert_eq!(fleet.beat(&listing("a", "10.0.0.1", 1), 0), Ok(Check::Waived));
    fleet.set_rules(rules(|_| {}), at(5));
    assert_eq!(fleet.listed(), 0);
    let late = fleet.take_round(at(5)).unwrap();
    fleet.set_rules(unchecked, at(6));
    fleet.finish_round(&late, SILENCE, at(7), 0.5);
    assert_eq!(fleet.listed(), 1);
}

#[test]
fn at_an_open_apps_cap_only_those_that_never_passed_make_room() {
    let mut fleet = Fleet::new(rules(|app| (app.open, app.max_servers) = (true, 3)));
    fleet.beat(&listing("real", "10.0.0.1", 1), 0).unwrap();
    fleet.round(0, Ok(()));
    for id in 2..=4 {
        fleet.beat(&listing(&format!("new{id}"), &format!("10.0.0.{id}"), 1), id).unwrap();
    }
    assert_eq!(["real", "new2", "new3", "new4"].map(|id| fleet.has(id)), [true, false, true, true]);
    fleet.round(3, Ok(()));
    fleet.round(4, Ok(()));
    assert_eq!(fleet.beat(&listing("late", "10.0.0.9", 1), 5), Err(Refusal::AppCap(3)));
}

#[test]
fn a_48_may_host_sixteen_times_what_a_64_may() {
    let mut fleet = Fleet::new(rules(|app| (app.open, app.max_per_address) = (true, 1)));
    let mut beat = |id: &str, source: &str| fleet.beat(&listing(id, source, 1), 0).map(drop);
    (0..16).try_for_each(|n| beat(&format!("s{n}"), &format!("2001:db8:1:{n}::1"))).unwrap();
    assert_eq!(beat("x", "2001:db8:1:0::2"), Err(Refusal::AddressCap(1)));
    assert_eq!(beat("x", "2001:db8:1:99::1"), Err(Refusal::AddressCap(16)));
    assert_eq!(beat("x", "2001:db8:2::1"), Ok(()));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_derived_from_the_entries_stays_true(
        steps in prop::collection::vec((0..9_u8, 0..8_u8, 1..4_u8, 1..4_u16), 1..80),
    ) {
        let capped = |open| rules(|app| (app.open, app.max_servers, app.max_per_address) = (open, 5, 2));
        let mut fleet = Fleet::new(capped(true));
        for (second, (action, id, host, port)) in (0..).step_by(9).zip(steps) {
            let server = listing(&id.to_string(), &format!("10.0.0.{host}"), port);
            match action {
                0 => _ = fleet.delist(&server.row.server_id, server.source),
                1 => fleet.expire(&fleet.overdue(at(second)), at(second)),
                2 => fleet.set_rules(capped(id > 2), at(second)),
                3 | 4 => if let Some(ticket) = fleet.take_round(at(second)) {
                    fleet.finish_round(&ticket, if action == 3 { Ok(()) } else { SILENCE }, at(second), 0.5);
                },
                _ => _ = fleet.beat(&server, second),
            }
            let entries: Vec<_> = fleet.entries.iter().flatten().collect();
            let count = |holds: &dyn Fn(&Entry) -> bool| entries.iter().filter(|e| holds(e)).count();
            prop_assert!(entries.len() <= 5);
            prop_assert_eq!(fleet.listed() as usize, count(&|entry| entry.check.is_listed()));
            prop_assert_eq!(fleet.due_rounds.len(), count(&|entry| entry.phase == Phase::Due));
            if fleet.rules.app.open {
                prop_assert!(entries.iter().all(|one| count(&|e| e.address() == one.address()) == 1));
                let newcomer = fleet.room_for(&listing("new", &format!("10.0.0.{host}"), 9));
                let is_at_cap = count(&|entry| entry.source == server.source) >= 2;
                prop_assert_eq!(newcomer == Err(Refusal::AddressCap(2)), is_at_cap);
            }
        }
    }
}
