//! HTTPS from certificate files.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, from_value, json};

use super::authority::Authority;
use super::{beat, curl, name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::{
    Process, Served, eventually, failure, listening_url, musterlist, output, serve,
};

const LATER: i32 = 2999;

/// A service with these TLS flags, by its admin listener, and its public URL.
fn start(tls: &[String], flags: &[&str]) -> (Served, String) {
    let data = tempfile::tempdir().unwrap();
    let process =
        Process::spawn(serve(data.path()).args(tls).args(flags).arg("--admin-listen=127.0.0.1:0"));
    let public = listening_url(&process);
    let url = process.line_with("admin=").split("admin=").nth(1).unwrap().to_owned();
    (Served { process, url, data: data.into() }, public)
}

fn answers(authority: &Authority, url: &str) -> bool {
    authority.client(url).request::<Value>("GET", "/openapi.json", None, None).is_ok()
}

#[test]
fn the_client_hosts_lists_and_measures_over_https() {
    let authority = Authority::new();
    let tls =
        authority.install(authority.issue("*.example.test list.example.test 127.0.0.1", LATER));
    let (served, url) = start(&tls, &[]);
    assert!(url.starts_with("https://127.0.0.1:") && served.url.starts_with("http://127.0.0.1:"));
    let app = served.json("app create game --dev");
    assert_eq!(app["serviceUrl"], url);

    let (client, id) = (authority.client(&url), app["publicId"].as_str().unwrap());
    let body = beat(7777).to_string();
    let send = |client: &musterlist_client::Service| {
        client.request::<Value>(
            "POST",
            "/v1/heartbeat",
            app["token"].as_str(),
            Some(body.as_bytes()),
        )
    };
    assert_eq!(send(&client).unwrap()["serverId"], "127.0.0.1:7777");
    assert_eq!(client.summary(id).unwrap().servers, 1);
    let untrusting = send(&musterlist_client::Service::new(&url).unwrap()).unwrap_err();
    assert_eq!(untrusting.reason_code(), musterlist_client::ReasonCode::UnknownAuthority);
    let message = crate::service::failure(&mut served.command(["latency", "--url", &url]));
    assert!(message.ends_with("trust it (--ca-cert FILE)\n"), "{message}");

    let mut list = served.command(["app", "list", "--url", &url, "--ca-cert"]);
    assert!(failure(list.arg(authority.path("ca.pem"))).contains("--admin-listen address"));

    let beacon =
        Process::spawn(musterlist().args(["latency-beacon", "--listen=127.0.0.1:0"]).args(tls));
    let places =
        [("serve", url.replace("https", "wss") + "/ws/"), ("zone", listening_url(&beacon))];
    assert!(places[1].1.starts_with("wss://127.0.0.1:"));
    let places = places.map(|(id, url)| {
        from_value(json!({"id": id, "name": id, "pingUrl": url, "enabled": true})).unwrap()
    });
    assert_eq!(client.measure(&places, |_, outcome| _ = outcome.unwrap()).len(), 2);
}

#[test]
fn renewed_files_are_taken_and_broken_ones_are_not() {
    let (old, new) = (Authority::new(), Authority::new());
    let (served, url) = start(&old.install(old.issue("127.0.0.1", LATER)), &[]);
    let (chain, key) = new.issue("127.0.0.1", LATER);
    let keeps_the_old = |cause: &str| {
        assert!(served.process.line_with(cause).contains("keeping the old certificate"));
        assert!(answers(&old, &url) && !answers(&new, &url));
    };
    fs::write(old.path("cert.pem"), &chain).unwrap();
    keeps_the_old("the key does not belong to the first certificate");
    old.install((chain[..chain.len() - 100].into(), key.clone()));
    keeps_the_old("the certificate is cut short");
    fs::remove_file(old.path("key.pem")).unwrap();
    keeps_the_old("cannot read");

    let as_notepad_saves = |pem: &str| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    old.install((as_notepad_saves(&chain), as_notepad_saves(&key)));
    served.process.signal("HUP");
    eventually("the new certificate", || answers(&new, &url).then_some(()));
    assert!(!answers(&old, &url));
}

#[test]
fn unusable_files_and_flags_are_named() {
    let (authority, data) = (Authority::new(), tempfile::tempdir().unwrap());
    let refusal = |flags: &[String]| failure(serve(data.path()).args(flags));
    let (chain, key) = authority.issue("localhost", LATER);
    let locked = key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
    for (pair, cause) in [
        ((key.clone(), chain.clone()), "must be PEM text with a CERTIFICATE"),
        ((chain.clone(), locked), "unencrypted"),
        ((chain.clone(), authority.issue("localhost", LATER).1), "does not belong"),
    ] {
        let message = refusal(&authority.install(pair));
        assert!(message.contains(cause) && message.contains("cert.pem"), "{message}");
    }
    for (flags, cause) in [
        ("--tls-cert=a", "go together"),
        ("--tls-cert=a --tls-key=b --acme=c.test", "not both"),
        ("--acme-contact=a@c.test", "need --acme"),
        ("--acme=https://c.test", "one DNS name"),
        ("--acme=../c", "one DNS name"),
        ("--acme=192.0.2.1", "one DNS name"),
        ("--acme=c.test --acme-directory=https://[ --admin-listen=127.0.0.1:0", "is not a URL"),
    ] {
        let message = refusal(&flags.split(' ').map(String::from).collect::<Vec<_>>());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_expired_or_nameless_certificate_is_reported() {
    let authority = Authority::new();
    let tls = authority.install(authority.issue("*.example.test", 2020));
    let (served, _) = start(&tls, &[]);
    served.process.line_with("has expired");
    served.process.line_with("give --public-url");
    let health = served.request("GET", "/health", None, None).unwrap_err();
    assert!(health.to_string().contains("certificate"), "{health}");
    let (stated, url) = start(&tls, &["--public-url=https://list.example.test"]);
    assert_eq!(url, "https://list.example.test");
    assert!(!stated.process.text().contains("give --public-url"));
}

#[test]
fn a_stalled_handshake_counts_as_a_connection_and_is_ended() {
    let authority = Authority::new();
    let tls = authority.install(authority.issue("127.0.0.1", LATER));
    let (_served, url) = start(&tls, &["--max-connections-per-address=2"]);
    let start = Instant::now();
    let stalled = [&b""[..], b"\x16\x03\x01\x02\x00\x01"].map(|hello| {
        let mut stream = TcpStream::connect(url.trim_start_matches("https://")).unwrap();
        stream.write_all(hello).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(45))).unwrap();
        stream
    });
    assert!(!answers(&authority, &url));
    for mut stream in stalled {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    assert!(start.elapsed() >= Duration::from_secs(10));
    eventually("room again", || answers(&authority, &url).then_some(()));
}

#[test]
#[ignore = "needs namespaces and curl; scripts/test runs it"]
fn by_default_it_is_port_443_of_every_address_and_what_is_printed_works() {
    isolated(|_| {
        let authority = Authority::new();
        name_loopback(authority.folder.path());
        let tls = authority.install(authority.issue("localhost list.example.test ::1", LATER));
        let ca = authority.path("ca.pem").display().to_string();
        let start = |data: &str, flags: &[&str]| {
            let mut serve = musterlist();
            Process::spawn(
                serve.args(["serve", "--data"]).arg(authority.path(data)).args(&tls).args(flags),
            )
        };
        let create =
            |served: &Process| sh(&format!("{} --ca-cert {ca}", served.line_with("app create")));

        let usual = start("usual", &[]);
        usual.line_with("url=https://list.example.test admin=http://127.0.0.1:8080");
        let created = create(&usual);
        let paste = |start: &str| created.lines().find(|line| line.contains(start)).unwrap();
        assert!(paste(" announce ").contains("--url https://list.example.test --ca-cert"));
        let list = format!("no_proxy='*' {} -s -w ' %{{http_version}}'", paste("  curl "));
        assert!(sh(&list).ends_with("} 2"));
        assert!(sh(&format!("{list} --http1.1 --tls-max 1.2")).ends_with("} 1.1"));
        let health = output(curl().args(["--cacert", &ca, "https://[::1]/health"]));
        assert!(health.contains(r#""status":"ok""#));
        drop(usual);

        let remote = start("remote", &["--admin-listen=0.0.0.0:8443"]);
        remote.line_with("admin=https://list.example.test:8443");
        assert!(create(&remote).contains("https://list.example.test/v1/apps/dscp_"));
        assert!(!curl().arg("http://127.0.0.1:8443/health").output().unwrap().status.success());
    });
}

#[test]
#[ignore = "needs namespaces and a C compiler; scripts/test runs it"]
fn a_system_without_ipv6_serves_ipv4() {
    const NO_IPV6: &str = "#include <errno.h>\n#include <sys/socket.h>\n#include <sys/syscall.h>
        long syscall(long, ...);
        int socket(int family, int type, int protocol) {
            if (family == AF_INET6) { errno = EAFNOSUPPORT; return -1; }
            return syscall(SYS_socket, family, type, protocol);
        }";
    isolated(|_| {
        let authority = Authority::new();
        let tls = authority.install(authority.issue("127.0.0.1 ::1", LATER));
        fs::write(authority.path("shim.c"), NO_IPV6).unwrap();
        output(
            Command::new("cc").args(["-shared", "-fPIC", "shim.c"]).current_dir(&authority.folder),
        );
        let mut serve = musterlist();
        serve.args(["serve", "--data"]).arg(authority.path("data")).args(tls);
        let served = Process::spawn(serve.env("LD_PRELOAD", authority.path("a.out")));
        assert!(answers(&authority, &listening_url(&served)));
        assert!(!answers(&authority, "https://[::1]"));
    });
}
