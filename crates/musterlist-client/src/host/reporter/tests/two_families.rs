//! A game that listens on IPv4 and IPv6.

use super::*;

const BOTH: [&str; 2] = ["192.0.2.1:7777", "[2001:db8::1]:7777"];
const FAMILIES: [Family; 2] = [Family::V4, Family::V6];

fn default_id() -> String {
    secrets(b'a').default_id(&attic(None))
}

#[test]
fn both_addresses_go_under_one_id_from_the_first_heartbeat() {
    for (given, id) in [(None, default_id()), (Some("attic"), "attic".into())] {
        let mut sim = dual_host(attic(given), 1);
        sim.service().mode = VerificationMode::UdpEcho;
        sim.run(ms(100));
        assert_eq!(
            sim.listing().to_string(),
            format!("listed at {} with id {id}", BOTH.join(" and "))
        );
        assert_eq!(sim.network.echo_ports, [(HOME, 7778).into(), (HOME_V6, 7778).into()]);
        sim.run(secs(3600));
        assert_eq!((sim.rows(), sim.network.whoamis), (BOTH.map(String::from).to_vec(), 2));
        assert_eq!((&sim.service().history, sim.duplicates()), (&vec![id], vec![]));
        sim.stop(secs(2));
        assert_eq!((sim.machine.outcome(), sim.rows()), (Ok(()), vec![]));
    }
}

#[test]
fn a_family_that_does_not_work_leaves_the_id_as_it_was_and_costs_little() {
    for (missing, address) in [(Family::V6, BOTH[0]), (Family::V4, BOTH[1])] {
        for (outage, wait) in [(Outage::NoRoute, ms(110)), (Outage::Silence, ms(2100))] {
            let mut sim = dual_host(attic(None), 1);
            sim.network.outages.insert(missing, outage);
            sim.run(wait);
            assert_eq!((sim.state(), sim.rows()), (Listed, vec![address.to_owned()]));
            sim.run(secs(3600));
            assert_eq!(sim.service().history, [address]);
            assert!(sim.events.len() == 1 && sim.network.whoamis < 35, "{}", sim.network.whoamis);
            assert_eq!((sim.stop(secs(2)), sim.machine.outcome()), (ROUND_TRIP, Ok(())));
        }
    }
}

#[test]
fn a_family_that_comes_late_is_added_and_there_are_never_two_entries() {
    let mut sim = dual_host(attic(None), 1);
    sim.service().cap = 1;
    sim.network.outages.insert(Family::V6, Outage::NoRoute);
    sim.run(secs(3));
    sim.network.outages.clear();
    sim.run(secs(5));
    assert_eq!(sim.rows(), BOTH);
    assert_eq!(sim.service().history, [BOTH[0].to_owned(), default_id()]);
    assert!(sim.listings().iter().all(|listing| listing.state == Listed));
}

#[test]
fn after_an_outage_at_the_start_both_families_begin_together() {
    for seed in 0..20 {
        let mut sim = dual_host(attic(None), seed);
        sim.network.failure = Some(refusal(503, None, None));
        sim.run(secs(600));
        assert_eq!((sim.state(), sim.events.len()), (Retrying, 1));
        sim.network.failure = None;
        sim.run(secs(31));
        assert_eq!(sim.service().history, [default_id()]);
        assert_eq!(sim.rows(), BOTH);
    }
}

#[test]
fn a_host_stays_listed_while_either_family_hangs_and_that_one_comes_back() {
    for (failing, staying) in [(Family::V6, BOTH[0]), (Family::V4, BOTH[1])] {
        let mut sim = dual_host(Description { ttl: Some(15), ..attic(None) }, 1);
        sim.run(secs(10));
        sim.network.outages.insert(failing, Outage::Silence);
        sim.run(secs(300));
        assert_eq!(sim.rows(), [staying]);
        assert_eq!(sim.listing().address, staying.parse().ok());
        assert!(
            sim.listing().to_string().contains(&format!("but not by IPv{failing}: cannot reach"))
        );

        sim.network.outages.clear();
        sim.run(TIMEOUT + secs(6));
        assert_eq!(
            (sim.rows(), &sim.listing().other_error),
            (BOTH.map(String::from).to_vec(), &None)
        );
        assert!(sim.listings().iter().all(|listing| listing.state == Listed));
        assert_eq!(sim.service().history, [default_id()], "the entry never expired");
    }
}

#[test]
fn a_stop_delists_by_the_family_that_works() {
    for failing in FAMILIES {
        let mut sim = dual_host(attic(None), 1);
        sim.run(secs(10));
        sim.network.outages.insert(failing, Outage::Silence);
        sim.run(secs(50));
        sim.stop(secs(2));
        assert_eq!((sim.machine.outcome(), sim.rows()), (Ok(()), vec![]));
    }
}

#[test]
fn one_probe_that_passes_is_enough() {
    for (closed, open) in [(Family::V6, BOTH[0]), (Family::V4, BOTH[1])] {
        let mut sim = dual_host(attic(None), 1);
        sim.service().closed_family = Some(closed);
        sim.run(secs(60));
        let Listing { state, address, error, other_error, .. } = sim.listing().clone();
        assert_eq!((state, address, error), (Listed, open.parse().ok(), None));
        assert_eq!(other_error.unwrap().reason_code(), ReasonCode::ProbeFailed);
    }
}

#[test]
fn an_old_service_gets_one_family() {
    let mut sim = dual_host(attic(None), 1);
    sim.service().is_old = true;
    sim.run(secs(3600));
    assert_eq!((sim.state(), sim.network.whoamis), (Listed, 2));
    assert_eq!(sim.service().history, [BOTH[0]]);
}

#[test]
fn a_given_address_or_a_mapped_port_is_the_only_one() {
    for (server, address) in [
        (Description { ip: Some([192, 0, 2, 9].into()), ..attic(None) }, "192.0.2.9:7777"),
        (Description { ip: Some(HOME_V6.into()), ..attic(None) }, BOTH[1]),
        (Description { port: 9, local_port: Some(7777), ..attic(None) }, "192.0.2.1:9"),
    ] {
        for after in [Duration::ZERO, secs(10)] {
            let mut sim = dual_host(attic(None), 1);
            sim.run(after);
            sim.machine.update(server.clone());
            sim.run(secs(1));
            assert_eq!(sim.rows(), [address]);
            assert_eq!(sim.listing().to_string(), format!("listed at {address} with id {address}"));
        }
    }
}

#[test]
fn through_loss_outages_and_changes_one_entry_is_left_and_a_stop_tells_the_truth() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut sim = dual_host(attic(random.bool().then_some("attic")), seed);
        for is_last_round in [false, true] {
            sim.network.lost_requests_percent = 20;
            sim.network.lost_answers_percent = 20;
            for _ in 0..10 {
                let outage = random.choice([Outage::NoRoute, Outage::Silence]).unwrap();
                let family = FAMILIES.get(random.usize(..4));
                sim.network.outages = family.map(|&family| (family, outage)).into_iter().collect();
                sim.change(|server| server.port = random.u16(7777..7780));
                sim.run(ms(random.u64(..8000)));
            }
            sim.network.outages.clear();
            if !is_last_round {
                sim.network.lost_requests_percent = 0;
                sim.network.lost_answers_percent = 0;
                sim.run(secs(100));
                let port = sim.machine.server.port.to_string();
                assert_eq!(sim.rows(), BOTH.map(|at| at.replace("7777", &port)), "seed {seed}");
                assert_eq!(sim.service().entries.len(), 1, "seed {seed}");
            }
        }
        sim.stop(secs(4));
        assert!(sim.machine.outcome().is_err() || sim.rows().is_empty(), "seed {seed}");
    }
}
