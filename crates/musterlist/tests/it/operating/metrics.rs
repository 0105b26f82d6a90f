//! `/metrics`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use super::{admin_token, beat};
use crate::service::{Served, eventually, output};

const ODD_NAME: &str = r#"a"b\n}"#;

fn scrape(served: &Served) -> String {
    let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    write!(
        stream,
        "GET /metrics HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n",
        admin_token(served)
    )
    .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(
        head.contains("text/plain; version=0.0.4") && !head.contains("access-control"),
        "{head}"
    );
    body.to_owned()
}

#[test]
fn metrics_count_what_happened_and_strangers_add_no_labels() {
    let served = Served::start(&[]);
    assert_eq!(served.request("GET", "/metrics", None, None).unwrap_err().status(), Some(401));
    let game = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let app = served.json("app create game --verify tcp --allow-private");
    let mut server = beat(game.local_addr().unwrap().port());
    server["players"] = 5.into();
    served.heartbeat(&app, &server).unwrap();
    served.heartbeat(&app, &beat(0)).unwrap_err();
    for number in 0..20 {
        served.request("GET", &format!("/v1/apps/stray{number}/servers"), None, None).unwrap_err();
        served.request("PUT", &format!("/stray{number}"), None, None).unwrap_err();
    }
    let listed = r#"musterlist_servers{app="game",state="listed"} 1"#;
    let text =
        eventually("the probe", || Some(scrape(&served)).filter(|text| text.contains(listed)));
    for sample in [
        r#"players{app="game"} 5"#,
        r#"probe_rounds_total{outcome="passed"} 1"#,
        r#"degraded{part="storage"} 0"#,
        r#"requests_total{route="heartbeat",status="200"} 1"#,
        r#"requests_total{route="heartbeat",status="400"} 1"#,
        r#"requests_total{route="list",status="404"} 20"#,
        r#"requests_total{route="other",status="404"} 20"#,
        r#"request_duration_seconds_bucket{route="list",le="+Inf"} 20"#,
        r#"request_duration_seconds_count{route="heartbeat"} 2"#,
        "connections_refused_total 0",
    ] {
        assert!(text.contains(&format!("\nmusterlist_{sample}\n")), "{sample} is not in\n{text}");
    }
    assert!(!text.contains("stray"));
    assert!(
        served.request("GET", "/openapi.json", None, None).unwrap()["paths"]["/metrics"]
            .is_object()
    );
}

#[test]
#[ignore = "needs python3-prometheus-client; scripts/test runs it"]
fn prometheus_reads_them_whatever_an_app_is_called() {
    const READ: &str =
        "import sys; from prometheus_client.parser import text_string_to_metric_families as read
for family in read(sys.argv[1]):
    assert family.type != 'unknown', family
    if family.name == 'musterlist_players': print(family.samples[0].labels['app'])";
    let served = Served::start(&[]);
    served.json(&format!("app create {ODD_NAME}"));
    let names = output(Command::new("/usr/bin/python3").args(["-c", READ, &scrape(&served)]));
    assert_eq!(names.trim_end(), ODD_NAME);
}
