//! nginx serving a static file: the limit for any HTTP service.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::http::{Connection, request};
use crate::process::{Process, free_port};
use crate::wrk::{self, Cost};

/// One nginx process, set up for speed.
pub struct Nginx {
    /// Its process.
    pub process: Process,
    port: u16,
    folder: TempDir,
    files: u32,
}

impl Nginx {
    /// Starts on `core`.
    pub fn start(core: usize) -> Result<Self> {
        Self::start_with(core, "")
    }

    /// Starts on `core`, with `more` in its `http` block.
    pub fn start_with(core: usize, more: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_port()?;
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat()
            + more;
        // A small file goes out sooner in one write with its headers than by sendfile.
        let settings = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ {temporary} access_log off; default_type application/json;
               sendfile on; tcp_nopush on; open_file_cache max=512; keepalive_requests 1000000000;
               gzip on; gzip_comp_level 1; gzip_types application/json;
               server {{ listen 127.0.0.1:{port}; root .; location /small {{ sendfile off; }} }} }}"
        );
        fs::write(folder.path().join("nginx.conf"), settings)?;
        let mut nginx = Command::new("nginx");
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::start(&mut nginx, &[core], folder.path())?;
        process.wait_for(|| Connection::open(port))?;
        Ok(Self { process, port, folder, files: 0 })
    }

    /// The cost of serving each of `contents` in turn as a file, gzipped each time if `gzip`.
    pub fn serve(&mut self, contents: &[Vec<u8>], gzip: bool, seconds: u32) -> Result<Cost> {
        let headers = if gzip { "Accept-Encoding: gzip\r\n" } else { "" };
        let mut gets = Vec::new();
        for content in contents {
            self.files += 1;
            let kind = if content.len() < 4096 { "small" } else { "page" };
            fs::write(self.folder.path().join(format!("{kind}{}", self.files)), content)?;
            gets.push(request("GET", &format!("/{kind}{}", self.files), headers, ""));
        }
        wrk::run(&self.process, &wrk::url(self.port), gets.into_iter(), seconds)
    }
}
