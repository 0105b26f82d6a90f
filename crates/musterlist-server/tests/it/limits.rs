//! What a stranger can hold, and for how long.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Harness, Reply, connect, eventually};

fn open(service: &Harness, peer: [u8; 4], bytes: &str) -> TcpStream {
    let mut stream = connect(peer.into(), service.server.address());
    _ = stream.write_all(bytes.as_bytes());
    stream
}

/// A connection that has been answered once, or `None` if it was turned away.
fn admitted(service: &Harness, peer: [u8; 4]) -> Option<TcpStream> {
    let mut stream = open(service, peer, "GET /health HTTP/1.1\r\nHost: a\r\n\r\n");
    let mut head = [0; 1024];
    _ = stream.read(&mut head);
    head.starts_with(b"HTTP/1.1 200").then_some(stream)
}

fn websocket(service: &Harness, peer: [u8; 4]) -> TcpStream {
    websocket_for(service, peer, "192.0.2.1").unwrap()
}

/// `source` counts only if `peer` is the trusted proxy.
fn websocket_for(service: &Harness, peer: [u8; 4], source: &str) -> Option<TcpStream> {
    let upgrade = format!(
        "GET /ws/ HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\
         X-Forwarded-For: {source}\r\n\r\n"
    );
    let (mut stream, mut head) = (open(service, peer, &upgrade), [0; 1024]);
    let length = stream.read(&mut head).unwrap();
    head[..length].starts_with(b"HTTP/1.1 101").then_some(stream)
}

/// Sends a text frame, masked with zeros, and returns whether `pong` came back.
fn pongs(stream: &mut TcpStream, text: &str) -> bool {
    let length = match text.len() {
        short @ ..126 => vec![0x80 | short as u8],
        long => vec![0x80 | 126, 0, long as u8],
    };
    _ = stream.write_all(&[&[0x81], &length[..], &[0; 4], text.as_bytes()].concat());
    let mut frame = [0; 6];
    stream.read_exact(&mut frame).is_ok() && &frame == b"\x81\x04pong"
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127/8 on loopback")]
#[test]
fn stalled_connections_are_ended_but_a_proxy_may_idle() {
    let service = Harness::new();
    let (app, here, start) = (service.app(json!({})), [127, 0, 0, 2], Instant::now());
    let mut of_proxy = admitted(&service, [127, 0, 0, 1]).unwrap();
    let post = format!(
        "POST /v1/heartbeat HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\n",
        app.token
    );
    let mut half_body = open(&service, here, &format!("{post}Content-Length: 9\r\n\r\n{{"));
    let quiet = [
        open(&service, here, ""),
        open(&service, here, &post),
        admitted(&service, here).unwrap(),
        open(&service, here, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
        websocket(&service, here),
    ];
    Reply::read(&mut half_body).refused(400, "within 10 s");
    assert!(start.elapsed() >= Duration::from_secs(10));
    for (number, mut stream) in quiet.into_iter().enumerate() {
        stream
            .set_read_timeout(Some(Duration::from_secs(if number < 4 { 9 } else { 45 })))
            .unwrap();
        assert!(stream.read_to_end(&mut Vec::new()).is_ok(), "connection {number} stayed open");
    }
    of_proxy.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").unwrap();
    Reply::read(&mut of_proxy).ok();
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127/8 on loopback")]
#[test]
fn connections_are_limited_for_each_address_and_in_all() {
    let service = Harness::with(|settings| {
        (settings.max_connections, settings.max_connections_per_address) = (6, 2);
    });
    let (stranger, proxy) = ([127, 0, 0, 2], [127, 0, 0, 1]);
    let mut held = vec![admitted(&service, stranger).unwrap(), websocket(&service, stranger)];
    service
        .request("GET", "/health")
        .peer("127.0.0.2")
        .send()
        .refused(429, "limit of 2 connections");
    held.extend((0..4).map(|_| admitted(&service, proxy).unwrap()));
    service
        .request("GET", "/health")
        .peer("127.0.0.3")
        .send()
        .refused(503, "limit of 6 connections");
    held.remove(1);
    eventually("a free place", || admitted(&service, stranger));
}

#[test]
fn the_websocket_answers_a_bounded_number_of_small_pings() {
    let service = Harness::new();
    let mut stream = websocket(&service, [127, 0, 0, 1]);
    assert_eq!((0..200).take_while(|_| pongs(&mut stream, "ping")).count(), 100);
    let mut stream = websocket(&service, [127, 0, 0, 1]);
    assert!(!pongs(&mut stream, &"x".repeat(200)) && !pongs(&mut stream, "ping"));
    service.get("/ws/").refused(400, "WebSocket");
}

#[test]
fn failed_logins_are_limited_without_blocking_a_valid_token() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let guess = |n: usize, source| {
        let (method, path) = [("POST", "/v1/heartbeat"), ("GET", "/admin/v1/apps")][n % 2];
        service.request(method, path).token("guess").from(source).send()
    };
    assert!(
        (30..60).contains(&(0..100).take_while(|&n| guess(n, "192.0.2.1").status == 401).count())
    );
    service.heartbeat(&app, json!({})).from("192.0.2.1").send().ok();
    let admin = service.request("GET", "/admin/v1/apps").token(service.server.admin_token());
    assert_eq!(admin.from("192.0.2.1").send().status, 200);
    guess(0, "192.0.2.2").refused(401, "token");
}

#[test]
fn websockets_through_a_proxy_count_for_their_true_source() {
    let service = Harness::with(|settings| settings.max_connections_per_address = 3);
    let open = |source| websocket_for(&service, [127, 0, 0, 1], source);
    let held: Vec<TcpStream> = (0..10).filter_map(|_| open("192.0.2.1")).collect();
    assert_eq!(held.len(), 3);
    assert!(open("192.0.2.2").is_some());
}

#[test]
fn empty_websocket_fragments_use_up_their_senders_time() {
    let service = Harness::with(|settings| settings.rate_limit = 120);
    let mut stream = websocket(&service, [127, 0, 0, 1]);
    stream.write_all(&[0x01, 0x80, 0, 0, 0, 0]).unwrap();
    let fragments = [0x00, 0x80, 0, 0, 0, 0].repeat(10_000);
    while stream.write_all(&fragments).is_ok() {}
    service.request("GET", "/v1/locations").from("192.0.2.1").send().refused(429, "processor time");
    service.request("GET", "/v1/locations").from("192.0.2.2").send().ok();
}
