//! Certificates from Pebble, the ACME test authority, in a network of their own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::authority::Authority;
use super::{curl, name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::{Process, eventually, musterlist, output};

/// Pebble, whose directory has a certificate from `own`, and whose certificates last `seconds`.
fn pebble(own: &Authority, seconds: u32) -> Process {
    own.install(own.issue("localhost", 2999));
    let settings = json!({"pebble": {
        "listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
        "certificate": own.path("cert.pem"), "privateKey": own.path("key.pem"),
        "httpPort": 80, "tlsPort": 443, "certificateValidityPeriod": seconds,
    }});
    fs::write(own.path("pebble.json"), settings.to_string()).unwrap();
    let mut pebble = Command::new("pebble");
    pebble.arg("-config").arg(own.path("pebble.json"));
    let pebble =
        Process::spawn(pebble.envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")]));
    let mut root = curl();
    root.arg("https://localhost:15000/roots/0").arg("--cacert").arg(own.path("ca.pem"));
    root.arg("--output").arg(own.path("issuer.pem"));
    eventually("Pebble", || root.output().unwrap().status.success().then_some(()));
    pebble
}

fn start(own: &Authority, command: &str) -> Process {
    let mut serve = musterlist();
    serve.args([command, "--acme", "List.Example.test", "--acme-contact", "admin@example.test"]);
    serve.args(["--acme-directory", "https://localhost:14000/dir", "--acme-ca-cert"]);
    Process::spawn(serve.arg(own.path("ca.pem")).arg("--data").arg(own.path("data")))
}

/// `/health` and the version of HTTP, as a client that trusts Pebble's root gets them.
fn health(own: &Authority) -> String {
    let mut curl = curl();
    curl.args(["https://list.example.test/health", "-w", " %{http_version}", "--cacert"]);
    output(curl.arg(own.path("issuer.pem")))
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn a_certificate_is_ordered_until_it_comes_and_kept_for_the_next_start() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let first = start(&own, "serve");
        first.line_with("url=https://list.example.test admin=http://127.0.0.1:8080");
        first.line_with("cannot get a certificate");
        assert!(output(curl().arg("http://127.0.0.1:8080/health")).contains("certificate"));

        let pebble = pebble(&own, 86_400);
        first.line_with("using a certificate");
        assert!(health(&own).ends_with(r#""degraded":[]} 2"#));
        let stored = sh(&format!("find {}/acme", own.path("data").display()));
        assert!(stored.contains("/list.example.test.pem") && stored.contains("/account.der"));
        for path in stored.lines() {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path}");
        }

        drop((first, pebble));
        let second = start(&own, "serve");
        second.line_with("listening");
        assert!(health(&own).ends_with("} 2"));
        assert!(!second.text().contains("ordering"));
    });
}

#[test]
#[ignore = "needs namespaces, pebble and curl; scripts/test runs it"]
fn a_beacon_renews_its_certificate_while_it_runs() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let _pebble = pebble(&own, 21);
        let beacon = start(&own, "latency-beacon");
        beacon.line_with("url=wss://list.example.test/ws/");
        beacon.line_with("using a certificate");
        eventually("a renewal", || beacon.text().matches("using a certificate").nth(1).map(drop));
        assert!(health(&own).contains(r#""status":"ok""#));
    });
}
