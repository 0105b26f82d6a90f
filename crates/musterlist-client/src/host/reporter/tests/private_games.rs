//! A game that only its join code finds.

use super::*;

fn private(id: Option<&str>) -> Description {
    Description { visibility: Visibility::Unlisted, ..attic(id) }
}

impl HostSim {
    fn has_sent_unlisted(&self) -> bool {
        self.network.heartbeats.iter().any(|(_, sent)| !sent.visibility.is_public())
    }
}

#[test]
fn a_private_game_waits_for_whoami_and_keeps_its_code_when_it_turns_public() {
    for start in [host, dual_host] {
        let mut sim = start(private(None), 1);
        sim.network.failure = Some(refusal(503, None, None));
        sim.run(secs(100));
        assert_eq!((sim.state(), sim.has_sent_unlisted()), (Retrying, false));

        sim.network.failure = None;
        sim.run(secs(31));
        let (code, whoamis) = (sim.listing().join_code.unwrap(), sim.network.whoamis);
        assert!(sim.listing().to_string().ends_with(&format!(" and join code {code}")));
        assert_eq!((sim.state(), sim.rows()), (Listed, vec![]));

        sim.run(secs(600));
        sim.change(|server| server.visibility = Visibility::Public);
        sim.run(secs(6));
        assert_eq!((sim.listing().join_code, sim.network.whoamis), (Some(code), whoamis));
        assert!(!sim.rows().is_empty());
    }
}

#[test]
fn an_old_service_never_hears_of_it_until_it_is_upgraded() {
    for start in [host, dual_host] {
        let mut sim = start(private(None), 1);
        sim.service().is_old = true;
        sim.run(secs(600));
        assert_eq!((sim.state(), sim.reason_code()), (Refused, Some(ReasonCode::ServiceTooOld)));
        assert!(sim.network.heartbeats.is_empty() && sim.network.whoamis < 30);

        sim.service().is_old = false;
        sim.run(secs(31));
        assert!(sim.state() == Listed && sim.listing().join_code.is_some());
    }
}

#[test]
fn a_public_game_that_turns_private_leaves_the_list_of_any_service() {
    for (is_old, state) in [(false, Listed), (true, Refused)] {
        let mut sim = listed_host(attic(None));
        sim.service().is_old = is_old;
        sim.change(|server| server.visibility = Visibility::Unlisted);
        sim.run(secs(5));
        assert_eq!((sim.state(), sim.rows(), sim.has_sent_unlisted()), (state, vec![], !is_old));

        sim.change(|server| server.visibility = Visibility::Public);
        sim.run(secs(5));
        assert_eq!((sim.state(), sim.rows().len()), (Listed, 1));
    }
}

#[test]
fn a_service_that_is_rolled_back_shows_it_for_one_round_trip() {
    for start in [host, dual_host] {
        let mut sim = start(private(None), 1);
        sim.run(secs(10));
        sim.service().is_old = true;
        let mut shown = Duration::ZERO;
        for _ in 0..20_000 {
            sim.run(ms(10));
            shown += if sim.rows().is_empty() { ms(0) } else { ms(10) };
        }
        assert!((ms(10)..=ROUND_TRIP * 2).contains(&shown), "{shown:?}");
        assert_eq!(sim.reason_code(), Some(ReasonCode::ServiceTooOld));
        assert_eq!(sim.listing().join_code, None);
    }
}

#[test]
fn a_family_that_comes_late_never_costs_the_code() {
    for (id, families) in [(None, 1), (Some("attic"), 2)] {
        let mut sim = dual_host(private(id), 1);
        sim.network.outages.insert(Family::V6, Outage::NoRoute);
        sim.run(secs(3));
        let code = sim.listing().join_code.unwrap();
        sim.network.outages.clear();
        sim.run(secs(600));
        assert_eq!(sim.listing().join_code, Some(code));
        assert_eq!(sim.service().entries.values().next().unwrap().addresses.len(), families);
    }
}

#[test]
fn a_host_that_hands_over_leaves_its_code_to_the_next() {
    let mut first = listed_host(private(None));
    first.machine.leave_entry();
    assert_eq!((first.stop(secs(2)), first.machine.outcome()), (Duration::ZERO, Ok(())));

    let mut next = host(private(None), 2);
    next.network.service = first.network.service.clone();
    next.run(secs(1));
    assert_eq!(next.listing().join_code.unwrap(), first.listing().join_code.unwrap());
}
