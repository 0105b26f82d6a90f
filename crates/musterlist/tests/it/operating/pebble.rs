//! Pebble, the ACME test authority, and a service that orders from it. Both run inside `isolated`.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::authority::Authority;
use super::{curl, sh};
use crate::service::{Process, eventually, musterlist, output};

/// Where the service looks for the directory.
pub(super) const DIRECTORY_PORT: u16 = 14000;
/// Where Pebble listens when a proxy has the directory's port.
pub(super) const PROXIED_PORT: u16 = 14001;

pub(super) struct Pebble {
    pub(super) port: u16,
    /// The port that it connects to, to validate a name.
    pub(super) validation_port: u16,
    pub(super) lifetime_seconds: u32,
}

impl Default for Pebble {
    fn default() -> Self {
        Self { port: DIRECTORY_PORT, validation_port: 443, lifetime_seconds: 86_400 }
    }
}

impl Pebble {
    pub(super) fn behind_proxy() -> Self {
        Self { port: PROXIED_PORT, ..Self::default() }
    }

    /// Its directory gets a certificate from `own`, and its root is written to `issuer.pem` there.
    pub(super) fn start(self, own: &Authority) -> Process {
        own.install(own.issue("localhost", 2999));
        let settings = json!({"pebble": {
            "listenAddress": format!("127.0.0.1:{}", self.port),
            "managementListenAddress": "127.0.0.1:15000",
            "certificate": own.path("cert.pem"), "privateKey": own.path("key.pem"),
            "httpPort": 80, "tlsPort": self.validation_port,
            "certificateValidityPeriod": self.lifetime_seconds,
        }});
        fs::write(own.path("pebble.json"), settings.to_string()).unwrap();
        let mut pebble = Command::new("pebble");
        pebble.arg("-config").arg(own.path("pebble.json"));
        pebble.envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")]);
        let pebble = Process::spawn(&mut pebble);

        let download = |url: &str, file: &str| {
            let mut curl = curl();
            curl.arg(url).arg("--cacert").arg(own.path("ca.pem"));
            curl.arg("--output").arg(own.path(file));
            eventually("Pebble", || curl.output().unwrap().status.success().then_some(()));
        };
        download("https://localhost:15000/roots/0", "issuer.pem");
        download(&format!("https://localhost:{}/dir", self.port), "directory.json");
        pebble
    }
}

/// `serve` or `latency-beacon`, with the flags to order a certificate for `list.example.test`.
pub(super) fn acme_command(own: &Authority, command: &str) -> Command {
    let mut serve = musterlist();
    serve.args([command, "--acme", "List.Example.test", "--acme-contact", "admin@example.test"]);
    serve.arg(format!("--acme-directory=https://localhost:{DIRECTORY_PORT}/dir"));
    serve.arg("--acme-ca-cert").arg(own.path("ca.pem")).arg("--data").arg(own.path("data"));
    serve
}

/// A service that listens.
pub(super) fn start(own: &Authority) -> Process {
    let service = Process::spawn(&mut acme_command(own, "serve"));
    service.line_with("listening");
    service
}

/// A service with a later date, given as `faketime -f` takes it: `+7m`, or `@` and a date.
pub(super) fn start_later(own: &Authority, date: &str) -> Process {
    // faketime names its shared memory by process id, and leaves it behind when it is killed. Ids
    // repeat from one test's namespace to the next.
    sh("mount -t tmpfs faketime /dev/shm");
    // The `faketime` command would stand between us and the process that we have to kill.
    let library = output(Command::new("faketime").args(["-f", "+0", "printenv", "LD_PRELOAD"]));
    let mut serve = acme_command(own, "serve");
    serve.env("LD_PRELOAD", library.trim()).env("FAKETIME", date);
    Process::spawn(serve.env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

/// `/health` and the version of HTTP, as a client that trusts Pebble's root gets them.
pub(super) fn health(own: &Authority) -> String {
    let mut curl = curl();
    curl.args(["https://list.example.test/health", "-w", " %{http_version}", "--cacert"]);
    output(curl.arg(own.path("issuer.pem")))
}
