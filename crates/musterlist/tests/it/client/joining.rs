//! From a player's `Join`, through the real service, to a seat on a `Host`.

use std::net::SocketAddr;
use std::time::Duration;

use musterlist_client::{
    Admission, AdmissionId, Denial, Description, Error, Host, HostConfig, HostEvent, Join,
    JoinConfig, JoinTarget, JoinTicket, Joined, ListingState, Meta, Player, Query, ReasonCode,
    Service, Visibility,
};
use serde_json::{Value, json};

use super::{World, game_socket};
use crate::service::{eventually, failure, output};

const PROTOCOL: i32 = 7;
const LIMIT: Duration = Duration::from_secs(20);

fn peer() -> SocketAddr {
    "198.51.100.4:5000".parse().unwrap()
}

fn den() -> JoinTarget {
    JoinTarget::Server("den".into())
}

impl World {
    fn service(&self) -> Service {
        Service::new(&self.served.url).unwrap()
    }

    fn host_of_three(&self, visibility: Visibility, port: u16) -> Host {
        let (name, server_id) = ("Den".to_owned(), Some("den".to_owned()));
        let server =
            Description { name, server_id, port, max_players: 3, visibility, ..Default::default() };
        let service = self.service().with_secret("a secret of the test".parse().unwrap());
        let config = HostConfig::new().list(&service, self.token()).admission(PROTOCOL);
        let mut host = Host::start(server, config).unwrap();
        eventually("the listing", || {
            host.poll();
            (host.listing().state == ListingState::Listed).then_some(())
        });
        host
    }

    fn stranger(&self) -> JoinConfig {
        JoinConfig::new(&self.service(), self.id(), PROTOCOL).player(Player::another())
    }
}

fn finish(join: &mut Join) -> Result<Joined, ReasonCode> {
    eventually("the join's result", || join.poll()).map_err(|error: Error| error.reason_code())
}

fn join(target: JoinTarget, config: JoinConfig) -> Result<Joined, ReasonCode> {
    let mut join = Join::start(target, config).unwrap();
    let result = finish(&mut join);
    join.shutdown(LIMIT).unwrap();
    result
}

fn ticket(joined: &Joined) -> &[u8] {
    joined.ticket.as_ref().unwrap().as_bytes()
}

fn verdict(host: &mut Host, id: AdmissionId) -> Admission {
    eventually("a verdict", || {
        host.poll().into_iter().find_map(|event| match event {
            HostEvent::Admission(admission) if admission.id == id => Some(admission),
            _ => None,
        })
    })
}

fn enter(host: &mut Host, joined: &Joined) -> Result<AdmissionId, Denial> {
    let id = host.admit(ticket(joined), peer())?;
    verdict(host, id).verdict.map(|()| id)
}

#[test]
fn a_party_of_three_that_races_strangers_gets_all_three_seats_or_none() {
    let world = World::new("none");
    let _host = world.host_of_three(Visibility::Public, 7777);
    for round in 0..12 {
        let mut sizes = [3, 1, 1, 1];
        sizes.rotate_right(round % 4);
        let target =
            |n| if (n + round / 4) % 2 == 0 { den() } else { JoinTarget::Quick(Query::new()) };
        let start = |n| Join::start(target(n), world.stranger().seats(sizes[n])).unwrap();
        let mut joins = [0, 1, 2, 3].map(start);
        let results = joins.each_mut().map(finish);
        let won = sizes.iter().zip(&results).filter(|(_, result)| result.is_ok());
        assert_eq!(won.map(|(seats, _)| seats).sum::<u32>(), 3, "{results:?}");
        assert!(results.iter().all(|result| matches!(result, Ok(_) | Err(ReasonCode::NoSeats))));
        // The next round has three seats to win only if these come back.
        for join in joins {
            join.cancel(LIMIT).unwrap();
        }
    }
}

#[test]
fn a_private_game_admits_a_party_and_nobody_else_in_an_open_app_and_a_closed_one() {
    for is_open in [true, false] {
        let (world, (_game, port)) = (World::new("udp-echo"), game_socket());
        if is_open {
            world.served.json("app set game --open");
        }
        let mut host = world.host_of_three(Visibility::Unlisted, port);
        let code = JoinTarget::Code(host.listing().join_code.unwrap());
        assert_eq!(join(den(), world.stranger()), Err(ReasonCode::NotFound));
        let looked_up = join(code.clone(), world.stranger().without_reservation()).unwrap();
        assert_eq!(
            (looked_up.addresses, looked_up.ticket),
            (vec![([127, 0, 0, 1], port).into()], None)
        );

        let mut config = world.stranger().seats(2);
        let context = Meta::default().with("team", "red");
        config.party.as_mut().unwrap().context = Some(context.clone());
        let leader = join(code, config).unwrap();
        let invitation = leader.invitation.as_ref().unwrap().to_string();
        let member = |id| {
            let config = world.stranger().player(Player::another().with_id(id));
            join(JoinTarget::Invitation(invitation.parse().unwrap()), config).unwrap()
        };
        let seat = enter(&mut host, &member("a&b=c")).unwrap();
        assert_eq!(enter(&mut host, &member(" a&b=c")), Err(Denial::NoReservation));
        assert_eq!(enter(&mut host, &member("a&b=c")), Err(Denial::AlreadyConnected));
        host.leave(seat);
        enter(&mut host, &member("a&b=c")).unwrap();

        let id = host.admit(ticket(&leader), peer()).unwrap();
        let admission = verdict(&mut host, id);
        assert_eq!((admission.verdict, admission.context), (Ok(()), (!is_open).then_some(context)));
        host.shutdown(LIMIT).unwrap();
    }
}

#[test]
fn players_who_are_seated_count_once() {
    let world = World::new("none");
    let mut host = world.host_of_three(Visibility::Public, 7777);
    for _ in 0..2 {
        enter(&mut host, &join(den(), world.stranger()).unwrap()).unwrap();
    }
    // The game has not counted them yet, and the heartbeat that calls them seated must.
    world.row_with("players", 2);
    enter(&mut host, &join(den(), world.stranger()).unwrap()).unwrap();
    assert_eq!(join(den(), world.stranger()), Err(ReasonCode::NoSeats));
}

#[test]
fn a_join_that_is_dropped_before_its_result_is_taken_gives_the_seats_back() {
    let world = World::new("none");
    world.list(json!({"name": "Den", "serverId": "den", "maxPlayers": 3}));
    let dropped = Join::start(den(), world.stranger().seats(3)).unwrap();
    dropped.wait(LIMIT);
    assert_eq!(join(den(), world.stranger()), Err(ReasonCode::NoSeats));
    drop(dropped);
    eventually("the seats", || join(den(), world.stranger().seats(3)).ok());
}

#[test]
fn one_player_stays_one_player_and_can_try_server_after_server() {
    let world = World::new("none");
    for (port, id) in [(1, "a"), (2, "b"), (3, "c")] {
        world.list(json!({"name": id, "serverId": id, "port": port}));
    }
    let config = JoinConfig::new(&world.service(), world.id(), PROTOCOL);
    let mut quick = Join::start(JoinTarget::Quick(Query::new()), config.clone()).unwrap();
    for id in ["a", "b", "c"] {
        assert_eq!(finish(&mut quick).unwrap().server.row.server_id, id);
        quick.try_another().unwrap();
    }
    assert_eq!(finish(&mut quick), Err(ReasonCode::NoSeats));

    let again =
        || join(JoinTarget::Server("a".into()), JoinConfig::new(&world.service(), world.id(), 1));
    // A player may have two holds, so the later joins give the earlier ones back.
    let [first, .., last] = [(); 4].map(|()| JoinTicket::parse(ticket(&again().unwrap())).unwrap());
    assert_eq!(first.player_id, last.player_id);
    world.served.json("app set game --max-seats-per-address 2");
    let neighbour = JoinConfig::new(&world.service(), world.id(), 1).player(Player::another());
    assert_eq!(
        join(JoinTarget::Server("b".into()), neighbour),
        Err(ReasonCode::TooManyReservations)
    );
    world.served.json("app set game --player-tokens off");
    assert_eq!(again(), Err(ReasonCode::PlayerTokensDisabled));
}

#[test]
fn a_host_that_cannot_reach_the_service_leaves_the_choice_to_the_game() {
    let mut world = World::new("none");
    let mut host = world.host_of_three(Visibility::Public, 7777);
    let joined = join(den(), world.stranger()).unwrap();
    world.served.process.kill();
    assert!(matches!(enter(&mut host, &joined), Err(Denial::Unverified(_))));
    let id = host.admit_unverified(ticket(&joined), peer()).unwrap();
    assert_eq!(verdict(&mut host, id).verdict, Ok(()));
    assert_eq!(host.admit_unverified(ticket(&joined), peer()), Err(Denial::AlreadyConnected));
}

#[test]
fn the_command_prints_addresses_a_ticket_and_the_server() {
    let world = World::new("none");
    world.list(json!({"name": "Den", "serverId": "den", "maxPlayers": 3, "meta": {"wave": 7}}));
    world.list(json!({"name": "Barn", "serverId": "barn", "port": 7000, "players": 1}));
    let command = |flags: &str| world.command(&format!("join --app {} {flags}", world.id()));
    let json = |flags: &str| -> Value {
        let line = output(command(flags).arg("--json"));
        assert_eq!(line.lines().count(), 1);
        serde_json::from_str(&line).unwrap()
    };
    let read =
        |line: &Value| JoinTicket::parse(line["ticket"].as_str().unwrap().as_bytes()).unwrap();

    let leader = json("--quick --where wave>=5 --seats 3 --protocol-version 7");
    assert_eq!(
        (&leader["addresses"], &leader["server"]["name"]),
        (&json!(["127.0.0.1:7777"]), &json!("Den"))
    );
    assert_eq!(read(&leader).protocol_version, 7);
    let member = json(&format!("--invitation {}", leader["invitation"].as_str().unwrap()));
    assert_eq!(read(&member).reservation_id, read(&leader).reservation_id);
    assert!(output(&mut command("--quick --nearest")).contains("addresses   127.0.0.1:7000\n"));

    for (flags, cause) in [
        ("--server den", "HTTP 409"),
        ("--quick --exclude barn", "HTTP 409"),
        ("--code 0000-0000", "HTTP 404"),
        ("--server barn --seats 9", "seats"),
        ("--server barn --tag official", "cannot be used with"),
        ("--server barn --quick", "cannot be used with"),
        ("", "--quick"),
    ] {
        let message = failure(&mut command(flags));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
