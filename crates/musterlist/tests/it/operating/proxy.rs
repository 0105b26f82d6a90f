//! Behind a real nginx, set up by the snippet that we ship.

use std::fs;

use serde_json::{Value, from_value, json};

use super::authority::Authority;
use super::{beat, curl, deploy, name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, Served, output};

const URL: &str = "https://list.example.test";

/// nginx, and the flags that its snippet gives the service.
fn nginx(authority: &Authority) -> (Process, String) {
    let folder = authority.folder.path();
    name_loopback(folder);
    sh("ip address add 203.0.113.7 dev lo");
    authority.install(authority.issue("list.example.test", 2999));
    let snippet = fs::read_to_string(deploy("nginx.conf"))
        .unwrap()
        .replace("/etc/letsencrypt/live/list.example.com/fullchain", "cert")
        .replace("/etc/letsencrypt/live/list.example.com/privkey", "key")
        .replace("example.com", "example.test");
    let nginx = super::nginx::start(folder, &snippet);
    let flags = snippet.lines().find_map(|line| line.split_once("musterlist serve "));
    (nginx, flags.unwrap().1.to_owned())
}

fn start(flags: &str) -> Served {
    let data = tempfile::tempdir().unwrap();
    let process = Process::spawn(crate::service::serve(data.path()).args(flags.split(' ')));
    process.line_with("listening");
    Served { process, url: "http://127.0.0.1:8080".into(), data: data.into() }
}

/// The answer to a heartbeat from 203.0.113.7 with one more header.
fn heartbeat(authority: &Authority, app: &Value, header: &str) -> Value {
    let mut curl = curl();
    curl.args(["--interface", "203.0.113.7", "--oauth2-bearer", app["token"].as_str().unwrap()]);
    curl.args(["--header", header, "--data", &beat(7777).to_string(), "--cacert"]);
    curl.arg(authority.path("ca.pem")).arg(format!("{URL}/v1/heartbeat"));
    serde_json::from_str(&output(&mut curl)).unwrap()
}

#[test]
#[ignore = "needs namespaces, nginx and curl; scripts/test runs it"]
fn behind_a_trusted_proxy_the_source_is_the_true_one_whatever_it_claims() {
    isolated(|_| {
        let authority = Authority::new();
        let (_nginx, flags) = nginx(&authority);
        let served = start(&flags);
        let app = served.json("app create game --verify none");
        for header in [
            "X-Other: 1",
            "X-Forwarded-For: 198.51.100.1",
            "X-Forwarded-For: 198.51.100.1, 127.0.0.1",
            "Forwarded: for=198.51.100.1",
            "X-Real-IP: 198.51.100.1",
        ] {
            assert_eq!(heartbeat(&authority, &app, header)["ip"], "203.0.113.7", "{header}");
        }
        assert!(!served.process.text().contains("X-Forwarded-For"));

        let client = authority.client(URL);
        let path = app["listUrl"].as_str().unwrap().strip_prefix(URL).unwrap();
        let longest = format!("{path}?unused={}", "a".repeat(8 * 1024 - "unused=".len()));
        assert_eq!(
            client.request::<Value>("GET", &longest, None, None).unwrap()["totalServers"],
            1
        );
        let admin = client.request::<Value>("GET", "/admin/v1/apps", None, None);
        assert_eq!(admin.unwrap_err().status(), Some(404));
        let place = json!({"id": "a", "name": "a", "pingUrl": "wss://list.example.test/ws/", "enabled": true});
        let measured =
            client.measure(&[from_value(place).unwrap()], |_, outcome| _ = outcome.unwrap());
        assert_eq!(measured.len(), 1);
    });
}

#[test]
#[ignore = "needs namespaces, nginx and curl; scripts/test runs it"]
fn behind_a_proxy_that_is_not_trusted_both_sides_are_told_the_cure() {
    isolated(|_| {
        let authority = Authority::new();
        let (_nginx, flags) = nginx(&authority);
        let mut served = start(&flags.replace(" --trusted-proxy 127.0.0.1", ""));
        let app = served.json("app create game --verify none");
        for _ in 0..3 {
            let answer = heartbeat(&authority, &app, "X-Forwarded-For: 198.51.100.1");
            assert!(answer["message"].as_str().unwrap().contains("--trusted-proxy"), "{answer}");
        }
        served.process.signal("TERM");
        served.process.wait();
        assert_eq!(
            served.process.text().matches("start with --trusted-proxy 127.0.0.1").count(),
            1
        );
    });
}
