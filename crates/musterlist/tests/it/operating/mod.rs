//! The real binary as an operator runs it: with HTTPS, behind a proxy, and through bad days.

#![cfg(target_os = "linux")]

mod acme;
mod authority;
mod https;

use std::process::Command;

use serde_json::{Value, json};

use crate::service::output;

/// A heartbeat from the sender's own address.
fn beat(port: u16) -> Value {
    json!({"name": "a", "port": port, "players": 0, "maxPlayers": 8})
}

fn sh(script: &str) -> String {
    output(Command::new("sh").args(["-ec", script]))
}

fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--noproxy", "*", "--max-time", "40"]);
    curl
}

/// Inside `isolated`, makes `list.example.test` a name of loopback.
fn name_loopback(folder: &std::path::Path) {
    std::fs::write(folder.join("hosts"), "127.0.0.1 localhost list.example.test\n").unwrap();
    output(Command::new("mount").arg("--bind").arg(folder.join("hosts")).arg("/etc/hosts"));
}
