//! Reachability, on real loopback sockets.

use std::net::{TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{App, Harness, Reply, Responder, eventually, server};

/// Below the range that the system hands out, so no other test can draw it.
pub(crate) const CLOSED_PORT: u16 = 9;

fn check(service: &Harness, app: &App, fields: Value) -> Reply {
    let request = service.request("POST", "/v1/heartbeat/check").token(&app.token);
    request.body(server(fields).to_string()).send()
}

/// The `lastProbeError` of one round in `mode`.
pub(crate) fn probe_error(mode: &str, fields: Value) -> Option<String> {
    let service = Harness::new();
    let answer = check(&service, &service.app(json!({"verification": mode})), fields).ok();
    let error = answer["lastProbeError"].as_str().map(str::to_owned);
    assert_eq!(answer["verified"], if error.is_some() { "unverified" } else { "verified" });
    error
}

#[test]
fn a_server_is_hidden_until_its_echo_comes_back() {
    let service = Harness::new();
    let app = service.app(json!({"verification": "udp-echo"}));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let fields = json!({"serverId": "a", "queryPort": socket.local_addr().unwrap().port()});
    let beat = || service.heartbeat(&app, fields.clone()).send().ok();
    assert_eq!(beat()["verified"], "pending");

    let (mut first, mut second) = ([0; 64], [0; 64]);
    let (length, prober) = socket.recv_from(&mut first).unwrap();
    assert_eq!((length, &first[..5]), (21, &b"DSCV1"[..]));
    // The right bytes from another port count for nothing, so a second try comes.
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&first[..21], prober).unwrap();
    socket.recv_from(&mut second).unwrap();
    assert_ne!(first, second, "each try has a fresh nonce");
    assert_eq!(service.list(&app, "").ok()["totalServers"], 0);

    socket.send_to(&second[..21], prober).unwrap();
    service.verdict(&app, "a", "verified");
    assert_eq!(
        (beat()["verified"].take(), service.ids(&app, "")),
        (json!("verified"), vec!["a".into()])
    );
}

#[test]
fn silence_is_three_tries_and_says_what_to_change() {
    let silent = Responder::new(|_| None);
    let error = probe_error("udp-echo", json!({"port": silent.port})).unwrap();
    assert!(error.starts_with(&format!("udp-echo probe of 127.0.0.1:{}: silence", silent.port)));
    assert!(error.contains(&format!("Forward UDP port {}", silent.port)), "{error}");
    assert_eq!(silent.heard(), 3);
}

#[test]
fn a_refusal_and_a_wrong_answer_are_told_apart() {
    let refused = probe_error("udp-echo", json!({"port": CLOSED_PORT})).unwrap();
    assert!(refused.contains("refused"), "{refused}");
    let longer = Responder::new(|packet| Some([packet, b"!"].concat()));
    let wrong = probe_error("udp-echo", json!({"port": longer.port})).unwrap();
    assert!(wrong.contains("wrong answer"), "{wrong}");
}

#[test]
#[cfg_attr(target_vendor = "apple", ignore = "macOS has no 127.0.0.2")]
fn an_answer_from_another_address_is_named_and_never_passes() {
    // It answers as a wildcard socket does on a machine with two addresses: from the first.
    let listed = UdpSocket::bind("127.0.0.2:0").unwrap();
    let port = listed.local_addr().unwrap().port();
    let first = UdpSocket::bind("127.0.0.1:0").unwrap();
    std::thread::spawn(move || {
        let mut packet = [0; 64];
        for _ in 0..3 {
            let (length, prober) = listed.recv_from(&mut packet).unwrap();
            first.send_to(&packet[..length], prober).unwrap();
        }
    });
    let error = probe_error("udp-echo", json!({"ip": "127.0.0.2", "port": port})).unwrap();
    assert!(error.contains("the answer came from another address"), "{error}");
}

#[test]
fn a_long_or_split_answer_is_judged_like_any_other() {
    let info = |name: usize| {
        [
            &b"\xff\xff\xff\xffI\x11"[..],
            &vec![b'n'; name],
            b"\0m\0d\0g\0\xf0\0\x03\x10\0dl\0\x011\0",
        ]
        .concat()
    };
    let long = Responder::new(move |_| Some(info(2000)));
    assert_eq!(probe_error("a2s", json!({"port": long.port})), None);

    // It sends one fragment for each try.
    let mut halves = [0, 1].into_iter().cycle();
    let split = Responder::new(move |_| {
        let number = halves.next()?;
        let header = [0xfe, 0xff, 0xff, 0xff, 1, 0, 0, 0, 2, number, 0xe0, 0x04];
        Some([&header, info(2000).chunks(1248).nth(number.into())?].concat())
    });
    assert_eq!(probe_error("a2s", json!({"port": split.port})), None);

    let endless = Responder::new(move |_| Some(info(9000)));
    assert!(probe_error("a2s", json!({"port": endless.port})).unwrap().contains("wrong answer"));
}

#[test]
fn tcp_tries_the_port_and_then_the_query_port() {
    let game = TcpListener::bind("127.0.0.1:0").unwrap();
    let open = game.local_addr().unwrap().port();
    assert_eq!(probe_error("tcp", json!({"port": open, "queryPort": CLOSED_PORT})), None);
    assert_eq!(probe_error("tcp", json!({"port": CLOSED_PORT, "queryPort": open})), None);
    let error = probe_error("tcp", json!({"port": CLOSED_PORT, "queryPort": 4})).unwrap();
    assert!(error.starts_with("tcp probe of 127.0.0.1:9 and 127.0.0.1:4: refused"), "{error}");
}

#[test]
fn a_port_that_opens_after_a_refusal_passes_in_the_same_round() {
    let service = Harness::new();
    let app = service.app(json!({"verification": "tcp"}));
    // Bound but not listening, so connections are refused.
    let game = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    game.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let port = game.local_addr().unwrap().as_socket().unwrap().port();
    service.heartbeat(&app, json!({"serverId": "a", "port": port})).send().ok();
    std::thread::sleep(std::time::Duration::from_millis(200));
    game.listen(1).unwrap();
    service.verdict(&app, "a", "verified");
}

#[test]
fn the_third_failed_round_hides_a_server_and_a_heartbeat_brings_it_back() {
    let service = Harness::with(|settings| settings.server_ttl *= 100);
    let app = service.app(json!({"verification": "tcp"}));
    let game = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = game.local_addr().unwrap();
    let beat =
        || service.heartbeat(&app, json!({"serverId": "a", "port": address.port()})).send().ok();
    beat();
    service.verdict(&app, "a", "verified");
    drop(game);

    service.skip(330);
    eventually("a failed round", || beat()["lastProbeError"].as_str().map(drop));
    assert_eq!(service.ids(&app, ""), ["a"]);
    eventually("two more", || {
        service.skip(2);
        (service.live(&app, "a")["verified"] == "unverified").then_some(())
    });
    assert!(service.ids(&app, "").is_empty());

    let _game = TcpListener::bind(address).unwrap();
    service.skip(10);
    assert_eq!(beat()["verified"], "unverified");
    assert_eq!(service.verdict(&app, "a", "verified")["lastProbeError"], Value::Null);
}

#[test]
fn a_documentation_address_is_accepted_and_never_probed() {
    let service = Harness::new();
    let app = service.app(json!({"verification": "udp-echo", "allowPrivate": false}));
    let fields = json!({"ip": "203.0.113.7"});
    for reply in [service.heartbeat(&app, fields.clone()).send(), check(&service, &app, fields)] {
        assert_eq!(reply.ok()["verified"], "unverified");
        assert!(reply.text().contains("documentation address"));
    }
}

#[test]
fn a_check_runs_admission_stores_nothing_and_is_tightly_limited() {
    let service = Harness::new();
    let app = service.app(json!({"verification": "udp-echo", "maxServers": 1}));
    let game = Responder::echo();
    let fields = json!({"serverId": "a", "port": game.port});
    assert_eq!(check(&service, &app, fields.clone()).ok()["verified"], "verified");
    assert_eq!(service.live(&app, "a"), Value::Null);
    service.heartbeat(&app, json!({"ip": "192.0.2.1"})).send().ok();
    check(&service, &app, fields).refused(409, "self_hosted_cap");
    let statuses: Vec<_> =
        (0..20).map(|_| check(&service, &app, json!({"port": 0})).status).collect();
    assert_eq!((&statuses[..8], statuses[8..].contains(&429)), (&[400; 8][..], true));
}

#[test]
fn a_live_server_does_not_wait_for_two_thousand_silent_ones() {
    let service = Harness::new();
    let app = service.app(json!({"verification": "udp-echo"}));
    let (silent, live) = (Responder::new(|_| None), Responder::echo());
    for n in 0..2000 {
        service
            .heartbeat(&app, json!({"serverId": format!("s{n}"), "port": silent.port}))
            .send()
            .ok();
    }
    service.heartbeat(&app, json!({"serverId": "live", "port": live.port})).send().ok();
    service.verdict(&app, "live", "verified");
    assert_eq!(service.live(&app, "s1999")["verified"], "pending", "the backlog is still there");
}

#[test]
fn a2s_passes_after_its_challenge_and_an_echo_does_not() {
    const QUERY: &[u8] = b"\xff\xff\xff\xffTSource Engine Query\0";
    const INFO: &[u8] =
        b"\xff\xff\xff\xffI\x11name\0map\0dir\0game\0\xf0\x00\x03\x10\x00dl\x00\x011.0\0";
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = asked.clone();
    let game = Responder::new(move |packet| {
        record.lock().unwrap().push(packet.to_vec());
        Some(if packet.ends_with(b"salt") { INFO } else { b"\xff\xff\xff\xffAsalt" }.to_vec())
    });
    assert_eq!(probe_error("a2s", json!({"port": CLOSED_PORT, "queryPort": game.port})), None);
    assert_eq!(*asked.lock().unwrap(), [QUERY.to_vec(), [QUERY, b"salt"].concat()]);

    let teaser = Responder::new(|_| Some(b"\xff\xff\xff\xffAmore".to_vec()));
    let echo = Responder::echo();
    std::thread::scope(|threads| {
        for port in [teaser.port, echo.port] {
            threads.spawn(move || {
                assert!(
                    probe_error("a2s", json!({"port": port})).unwrap().contains("wrong answer")
                );
            });
        }
    });
    assert_eq!(teaser.heard(), 9, "endless challenges are cut off");
}
