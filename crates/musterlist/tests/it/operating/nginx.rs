//! A real nginx, inside `isolated`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::service::{Process, eventually};

/// Runs `snippet` from `folder`, and waits until it listens on port 443.
pub(super) fn start(folder: &Path, snippet: &str) -> Process {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let settings = format!(
        "daemon off; master_process off; user root; pid pid; events {{}}
         http {{ access_log off; {temporary}\n{snippet} }}"
    );
    fs::write(folder.join("nginx.conf"), settings).unwrap();
    let mut nginx = Command::new("nginx");
    let nginx = Process::spawn(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder));
    eventually("nginx", || std::net::TcpStream::connect("127.0.0.1:443").ok());
    nginx
}
