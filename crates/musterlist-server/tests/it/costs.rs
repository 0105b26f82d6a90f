//! What requests cost in bytes and processor time, and who pays for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::harness::{App, Harness, connect, eventually};

/// An app whose servers each have a value of their own, of 2,000 letters `a` and `b`.
fn app_of_large_rows(service: &Harness, servers: u16) -> App {
    let app = service.app(json!({}));
    for port in 1..=servers {
        let value = format!("{port:016b}").replace('0', "a").replace('1', "b").repeat(125);
        service.heartbeat(&app, json!({"port": port, "meta": {"k": value}})).send().ok();
    }
    app
}

fn metric(service: &Harness, name: &str) -> u64 {
    let metrics = service.request("GET", "/metrics").token(service.server.admin_token()).send();
    let prefix = format!("musterlist_{name} ");
    metrics.text().lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
}

/// An HTTP/2 connection that lets the service send no byte of any body.
struct NeverReading {
    stream: TcpStream,
    last_stream_id: u32,
}

impl NeverReading {
    fn new(service: &Harness, peer: [u8; 4]) -> Self {
        let mut stream = connect(peer.into(), service.server.address());
        let zero_window = b"\0\0\x06\x04\0\0\0\0\0\0\x04\0\0\0\0";
        stream
            .write_all(&[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], zero_window].concat())
            .unwrap();
        stream.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
        Self { stream, last_stream_id: 0 }
    }

    fn get(&mut self, path: &str) {
        self.last_stream_id += 1;
        let head = [&[0x82, 0x86, 0x01, 1, b'a', 0x04, path.len() as u8], path.as_bytes()].concat();
        let id = (self.last_stream_id * 2 - 1).to_be_bytes();
        _ = self
            .stream
            .write_all(&[&[0, 0, head.len() as u8, 0x01, 0x05], &id[..], &head].concat());
    }

    fn is_closed(&mut self) -> bool {
        let end = self.stream.read_to_end(&mut Vec::new());
        !end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127/8 on loopback")]
#[test]
fn an_unread_answer_has_a_deadline_that_other_requests_do_not_renew() {
    let service = Harness::new();
    let app = app_of_large_rows(&service, 100);
    let mut stranger = NeverReading::new(&service, [127, 0, 0, 2]);
    stranger.get(&format!("/v1/apps/{}/servers", app.id));
    eventually("the page", || (metric(&service, "buffered_bytes") > 200_000).then_some(()));
    eventually("the close", || {
        stranger.get("/health");
        std::thread::sleep(Duration::from_secs(1));
        stranger.is_closed().then_some(())
    });
    eventually("the bytes", || (metric(&service, "buffered_bytes") < 100_000).then_some(()));
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127/8 on loopback")]
#[test]
fn unread_answers_are_bounded_for_an_address_and_in_all() {
    const LIMIT: u64 = 32 << 20;
    let service = Harness::with(|settings| settings.max_buffer_bytes = LIMIT as usize);
    let app = app_of_large_rows(&service, 500);
    let mut strangers = Vec::new();
    for host in 2..=30 {
        let mut stranger = NeverReading::new(&service, [127, 0, 0, host]);
        (0..14).for_each(|_| stranger.get(&format!("/v1/apps/{}/servers?limit=500", app.id)));
        strangers.push(stranger);
        assert_eq!(service.list(&app, "limit=500").ok()["totalServers"], 500);
        let most = if host == 2 { 9 << 20 } else { LIMIT };
        assert!(metric(&service, "buffered_bytes") <= most);
    }
    assert!(strangers[0].is_closed(), "the stalest connection makes room");
}

#[test]
fn a_query_is_charged_to_its_address_and_one_too_costly_is_refused() {
    let service = Harness::with(|settings| settings.rate_limit = 120);
    let app = app_of_large_rows(&service, 1100);
    let list = |conditions: usize, source| {
        let query: String = (0..conditions).map(|_| "&meta.k[contains]=ababababab").collect();
        let path = format!("/v1/apps/{}/servers?limit=1{query}", app.id);
        service.request("GET", &path).from(source).send()
    };
    list(32, "192.0.2.1").refused(400, "the limit is 250");
    let refused = (0..119).map(|_| list(24, "192.0.2.1")).find(|reply| reply.status != 200);
    refused.unwrap().refused(429, "processor time");
    list(1, "192.0.2.2").ok();
}

#[test]
fn many_players_at_one_address_open_the_page_and_a_network_can_have_more() {
    let service = Harness::with(|settings| {
        settings.rate_limit = 120;
        settings.network_rates = vec![("198.51.100.0/24".parse().unwrap(), 600)];
    });
    let app = format!("/v1/apps/{}", service.app(json!({})).id);
    for (source, players) in [("192.0.2.1", 50), ("198.51.100.1", 200)] {
        for _ in 0..players {
            for path in ["/v1/locations".into(), format!("{app}/summary"), format!("{app}/servers")]
            {
                service.request("GET", &path).from(source).send().ok();
            }
        }
    }
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs a curl that speaks HTTP/2")]
#[test]
fn curl_over_http2_gets_the_refusal_of_a_body_that_was_not_read() {
    let service = Harness::new();
    for number in 0..25 {
        let output = Command::new("curl")
            .args(["--silent", "--show-error", "--noproxy", "*", "--http2-prior-knowledge"])
            .args(["--header", "Authorization: Bearer wrong", "--data", &"x".repeat(number * 600)])
            .arg(format!("{}/v1/heartbeat", service.server.url()))
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("token"), "{output:?}");
        assert!(output.status.success(), "{output:?}");
    }
}
