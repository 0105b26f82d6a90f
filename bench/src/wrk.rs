//! As much load as wrk can make, and what it cost the program under test.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{Process, output};

/// What one kind of request cost.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The program's processor time, over the requests that it answered.
    pub cpu: Duration,
    /// How many requests were answered.
    pub answers: f64,
    /// Answers a second, which the load's own core may have limited.
    pub rate: f64,
    /// The delay that 99 in 100 answers stayed within.
    pub p99: Duration,
    /// The mean size of an answer, headers included.
    pub bytes: f64,
}

impl Cost {
    /// The rate of one core at this cost, as a share of its rate at the peer's.
    pub fn share_of(self, peer: Self) -> f64 {
        peer.cpu.div_duration_f64(self.cpu)
    }
}

/// Sends `requests` to `url` in a loop for `seconds` on 16 connections. Any failure is an error.
pub fn run(
    process: &Process,
    url: &str,
    requests: impl Iterator<Item = String>,
    seconds: u32,
) -> Result<Cost> {
    run_on(16, process, url, requests, seconds)
}

/// Sends `requests` to `url` in a loop for `seconds` on `connections`. Any failure is an error.
pub fn run_on(
    connections: usize,
    process: &Process,
    url: &str,
    requests: impl Iterator<Item = String>,
    seconds: u32,
) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("wrk.lua"), include_str!("wrk.lua"))?;
    fs::write(folder.path().join("requests"), requests.map(|r| r + "\0").collect::<String>())?;
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", &format!("-c{connections}"), "--timeout=30s"]);
    wrk.args(["-swrk.lua", &format!("-d{seconds}s"), url]);
    let before = process.cpu()?;
    let report = output(wrk.arg("requests").current_dir(&folder))?;
    let cpu = process.cpu()? - before;

    let figures = report.lines().last().context("wrk printed nothing")?.split('\t');
    let figures: Vec<f64> = figures.map_while(|figure| figure.parse().ok()).collect();
    let [answers, failed, bytes, micros, p99] = figures[..] else { bail!("wrk said: {report}") };
    ensure!(answers > 0.0 && failed == 0.0, "requests failed: {report}");
    Ok(Cost {
        cpu: cpu.div_f64(answers),
        answers,
        rate: answers / micros * 1e6,
        p99: Duration::from_micros(p99 as u64),
        bytes: bytes / answers,
    })
}

/// The URL of a port on loopback.
pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}
