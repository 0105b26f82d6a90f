//! Starting a node: what it refuses, passwords and TLS.

use std::process::Command;

use serde_json::{Value, json};

use super::node::{Node, serve};
use super::valkey::{Valkey, free_port};
use crate::service::{failure, output};

const PASSWORD: &str = "hunter2";

#[track_caller]
fn expect_refusal(command: &mut Command, part: &str) {
    let message = failure(command);
    assert!(message.contains(part) && !message.contains(PASSWORD), "{message}");
}

/// The lines of the cluster's guide that start with `start`.
fn guide_lines(start: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cluster.md");
    let guide = std::fs::read_to_string(path).unwrap();
    let lines: Vec<_> = guide.lines().filter(|line| line.starts_with(start)).collect();
    assert!(!lines.is_empty());
    lines.join("\n")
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
        // As on managed services.
        &["--appendfsync", "no", "--rename-command", "CONFIG", ""],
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
    let (ca, key) = (path("ca.pem"), path("key.pem"));
    // The guide's lines for TLS, but that the plain port stays open for the test's own use.
    let lines = guide_lines("tls-").replace("6379", &port).replace("/etc/valkey/", &path(""));
    let words = lines.lines().flat_map(|line| line.split_once(' '));
    let words: Vec<_> =
        words.flat_map(|(name, value)| [format!("--{name}"), value.into()]).collect();
    let mut flags = vec!["--requirepass", &password];
    flags.extend(words.iter().map(String::as_str));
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

    drop((node, valkey));
    flags.extend(["--tls-auth-clients", "yes", "--tls-ca-cert-file", &ca]);
    let _demanding = Valkey::start(&flags);
    expect_refusal(serve().args(["--valkey", &url]).args(trusting), "set tls-auth-clients no");
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn the_commands_that_the_guide_names_are_enough_and_a_hidden_one_fails_no_change() {
    let (needed, optional) =
        (guide_lines("ACL SETUSER musterlist on"), guide_lines("ACL SETUSER musterlist +"));
    for has_optional in [false, true] {
        let valkey = Valkey::start(&[]);
        let replica = valkey.replica();
        valkey.run(&needed);
        if has_optional {
            // Redis 7.0 cannot allow a command that it lacks.
            let has_waitaof = !valkey.run("INFO server").contains("redis_version:7.0");
            valkey.run(&if has_waitaof {
                optional.clone()
            } else {
                optional.replace(" +waitaof", "")
            });
        }
        let url = valkey.url().replace("//", "//musterlist:PASSWORD@") + "/2";
        let node = Node::start(&url, &[]);
        let app = node.create_app("game", json!({}));
        node.admin("POST", "/apps/game/bans", json!({"target": "cheat"}));
        node.admin("DELETE", "/apps/game/bans?target=cheat", Value::Null);
        assert_eq!(node.beat(&app, "one", 0), 200);
        assert_eq!(Node::start(&url, &[]).ids(&app).unwrap(), ["one"]);
        assert_eq!(node.process.text().contains("allow INFO"), !has_optional);
        if has_optional {
            assert_eq!(valkey.run("ACL LOG"), "0", "no command was refused");
        }
        drop(replica);
    }
}
