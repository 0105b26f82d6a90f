//! Starting a node: what it refuses, passwords and TLS.

use std::process::Command;

use serde_json::json;

use super::node::{Node, serve};
use super::valkey::{Valkey, free_port};
use crate::service::{failure, output};

const PASSWORD: &str = "hunter2";

#[track_caller]
fn expect_refusal(command: &mut Command, part: &str) {
    let message = failure(command);
    assert!(message.contains(part) && !message.contains(PASSWORD), "{message}");
}

#[test]
fn mistakes_are_explained_without_the_password() {
    let url = format!("redis://:{PASSWORD}@127.0.0.1:{}", free_port());
    let mut tokenless = serve();
    tokenless.args(["--valkey", &url]).env_remove("MUSTERLIST_ADMIN_TOKEN");
    expect_refusal(&mut tokenless, "the same secret on every node");
    for wrong in [url.replace("redis", "http"), url.replace("@", "/x@"), format!("{url}/first")] {
        expect_refusal(serve().args(["--valkey", &wrong]), "--valkey takes redis://");
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("musterlist.toml");
    for line in [format!("valkey = {url}"), format!("valkey = [\"{url}\"]")] {
        std::fs::write(&file, format!("\n{line}")).unwrap();
        expect_refusal(serve().arg("--config").arg(&file), "line 2");
    }
    assert!(!output(serve().arg("--help").env("MUSTERLIST_VALKEY", &url)).contains(PASSWORD));
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_valkey_that_would_lose_data_is_refused_by_its_setting() {
    for (flags, setting) in [
        (["--maxmemory-policy", "allkeys-lru"], "maxmemory-policy allkeys-lru"),
        (["--appendonly", "no"], "set appendonly yes"),
    ] {
        let valkey = Valkey::start(&flags);
        expect_refusal(serve().args(["--valkey", &valkey.url()]), setting);
    }
    let valkey = Valkey::start(&[]);
    drop(Node::start(&valkey.url(), &[]));
    valkey.run("HSET {musterlist}:state format 99");
    Node::launch(serve().args(["--valkey", &valkey.url()])).process.line_with("has format 99");
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn other_safe_settings_work_and_a_node_needs_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    for flags in [
        &["--appendfsync", "everysec", "--maxmemory-policy", "volatile-lru"][..],
        &["--appendfsync", "no"],
        &["--appendonly", "no", "--save", "60", "1"],
        // As on a managed service.
        &["--appendonly", "no", "--rename-command", "CONFIG", "", "--rename-command", "BGSAVE", ""],
    ] {
        let valkey = Valkey::start(flags);
        let node = Node::start(&format!("{}/3", valkey.url()), &["--data", data.to_str().unwrap()]);
        let app = node.create_app("game", json!({}));
        assert_eq!(node.beat(&app, "one", 0), 200);
        valkey.run("SCRIPT FLUSH");
        node.list_server(&app, "two");
    }
    assert!(!data.exists());
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_with_another_admin_token_says_so() {
    let valkey = Valkey::start(&[]);
    let [_first, second] = [(); 2].map(|()| Node::start(&valkey.url(), &[]));
    let mut odd = serve();
    odd.args(["--valkey", &valkey.url()]).env("MUSTERLIST_ADMIN_TOKEN", "x".repeat(32));
    Node::launch(&mut odd).process.line_with("give every node the same one");
    assert!(!second.process.text().contains("MUSTERLIST_ADMIN_TOKEN"));
}

#[test]
#[ignore = "needs valkey-server or redis-server, and openssl; scripts/test runs it"]
fn passwords_and_tls_work_and_the_password_is_never_logged() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let make = |words: &str| {
        let key = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let words = key.split(' ').chain(words.split(' '));
        output(Command::new("openssl").args(words).current_dir(&folder))
    };
    make("-subj /CN=authority -keyout ca.key -out ca.pem");
    make(
        "-subj /CN=valkey -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext \
         subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let (port, password) = (free_port().to_string(), format!("{PASSWORD}@/"));
    let (ca, cert, key) = (path("ca.pem"), path("cert.pem"), path("key.pem"));
    let mut flags = vec!["--requirepass", &password, "--tls-port", &port];
    flags.extend(["--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"]);
    let mut valkey = Valkey::start(&flags);
    let url = format!("rediss://:{PASSWORD}%40%2F@127.0.0.1:{port}");
    let trusting = ["--valkey-ca-cert", &ca];

    expect_refusal(serve().args(["--valkey", &url]), "certificate");
    expect_refusal(serve().args(["--valkey", &url, "--valkey-ca-cert", &key]), "key.pem");
    expect_refusal(serve().args(["--valkey", &url.replace("%2F", "")]).args(trusting), "assword");
    expect_refusal(serve().args(["--valkey", &valkey.url()]), "NOAUTH");
    let node = Node::start(&url, &trusting);
    let app = node.create_app("game", json!({}));
    valkey.process.kill();
    node.process.line_with("cannot use Valkey");
    valkey.restart();
    node.list_server(&app, "one");
    assert!(!node.process.text().contains(PASSWORD));
}
