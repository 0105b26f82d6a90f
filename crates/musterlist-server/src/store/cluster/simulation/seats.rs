//! Parties that race for the same seats on several nodes.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;
use musterlist_api::VerificationMode;
use musterlist_api::admin::AppChange;
use musterlist_api::joining::Party;
use musterlist_registry::{Command, Reply, Requester, SeatRequest, ServerChoice, Violation};

use super::scenarios::{APPS, start};
use super::world::{World, simulate, wait};
use crate::refusal::Refusal;

const APP: &str = APPS[0];
const SERVERS: usize = 12;

/// What one party was finally told.
#[derive(Debug, PartialEq)]
enum Told {
    Held,
    /// A quick-join found no room.
    NoRoomAnywhere,
    NoRoomOn(String),
}

/// Asks as a library does: again, with the same id and on any node, until there is an answer. It also
/// repeats a request that did succeed, as if the answer had been lost. Gives the count of grants too.
async fn ask(world: &World, request: &SeatRequest) -> (Told, u32) {
    let named = (world.below(3) == 0).then(|| format!("s{}", world.below(SERVERS)));
    let mut grants = 0;
    wait(world.below(40) as f64 / 1000.0).await;
    loop {
        let node = world.any_node();
        let outcome = match named.clone() {
            None => node.quick_join(APP, request).await,
            Some(server_id) => {
                let server = ServerChoice::Named { server_id, join_code: None };
                node.cluster
                    .apply(APP, &Command::Reserve { request: request.clone(), server }, None)
                    .await
            }
        };
        match outcome {
            Ok(Reply::Replayed) => return (Told::Held, grants),
            Ok(_) => grants += 1,
            Err(Refusal::Violation(Violation::NoSeats(_))) => {
                return (named.map_or(Told::NoRoomAnywhere, Told::NoRoomOn), grants);
            }
            Err(Refusal::Unavailable(_)) => wait(0.2).await,
            Err(other) => panic!("seed {}: {other}", world.seed),
        }
    }
}

async fn race(world: Rc<World>) -> usize {
    let [first, lagging, _] = start(&world).await;
    let unprobed = AppChange { verification: Some(VerificationMode::None), ..AppChange::default() };
    world.edit(&first, |draft| draft.change_app(APP, unprobed.clone()).map(drop)).await.unwrap();
    // This node has heard of no server when its first players come.
    lagging.set_paused(true);
    let mut free = BTreeMap::new();
    for number in 0..SERVERS {
        let (id, players) = (format!("s{number}"), world.below(9));
        let body = format!(
            r#"{{"serverId":"{id}","name":"a","port":1,"players":{players},"maxPlayers":8}}"#
        );
        first.beat(APP, "10.0.0.1", &body).await.unwrap();
        free.insert(id, 8 - players as u32);
    }
    lagging.set_paused(false);
    world.store.borrow_mut().loss = [0.0, 0.03][world.below(2)];

    let request = |number: usize| {
        let player = Requester::Player { id: format!("p{number}"), anonymous_at: None };
        SeatRequest::new(
            format!("r{number}"),
            player,
            Party::of(1 + world.below(4) as u32),
            None,
            0,
        )
    };
    let requests: Vec<SeatRequest> = (0..10 + world.below(40)).map(request).collect();
    let outcomes = join_all(requests.iter().map(|request| ask(&world, request))).await;

    world.store.borrow_mut().loss = 0.0;
    wait(2.0).await;
    let live = first.live();
    let registry = live.app(APP).unwrap().read().await;
    for (request, (told, grants)) in requests.iter().zip(&outcomes) {
        let hold = registry.reservation(&request.id, first.cluster.now());
        assert!(*grants <= 1, "seed {}: a retry held twice", world.seed);
        assert_eq!(hold.is_some(), *told == Told::Held, "seed {}", world.seed);
        if let Some((hold, row_id)) = hold {
            assert!(
                row_id.is_some() && hold.seats == request.seats,
                "seed {}: a party was split",
                world.seed
            );
            let left = free.get_mut(&hold.server_id).unwrap();
            *left = left.checked_sub(hold.seats).expect("no server gives out more than it has");
        }
    }
    // No seat has come back, so what is free now was free when each refusal was given.
    for (request, (told, _)) in requests.iter().zip(&outcomes) {
        let most = match told {
            Told::Held => continue,
            Told::NoRoomOn(server_id) => free[server_id],
            Told::NoRoomAnywhere => free.values().copied().max().unwrap(),
        };
        assert!(most < request.seats, "seed {}: no seats, though {most} were free", world.seed);
    }
    drop(registry);
    assert_eq!(world.settle().await, 0);
    outcomes.iter().filter(|(told, _)| *told == Told::NoRoomAnywhere).count()
}

#[test]
fn no_seat_is_given_twice_no_party_is_split_and_no_room_is_overlooked() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(40, |count| count.parse().unwrap());
    let mut refusals = 0;
    for seed in 0..seeds {
        simulate(seed, async |world| refusals += race(world).await);
    }
    assert!(refusals > 50, "too easy: {refusals}");
}
