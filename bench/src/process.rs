//! The programs under test: where they run, and what they use.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
pub use rustix::process::Signal;
use rustix::process::{Pid, Resource, Rlimit, kill_process, prlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// One core for the program under test, and another for the load.
#[derive(Clone, Copy)]
pub struct Cores {
    /// Where the program under test runs.
    pub tested: usize,
    /// Where this process and its load run.
    pub load: usize,
}

impl Cores {
    /// Chooses two cores, and moves this thread, with all that it later starts, to the load's.
    pub fn claim() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        let [tested, .., load] = allowed[..] else { bail!("the benchmark needs two cores") };
        pin(&[load])?;
        Ok(Self { tested, load })
    }
}

fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

/// A port on loopback that was free just now.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Runs a command to its end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// A running program, which is ended when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` on `cores`, with its output in a file in `folder`.
    pub fn start(command: &mut Command, cores: &[usize], folder: &Path) -> Result<Self> {
        let log = folder.join("output.log");
        let file = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        // A child inherits the cores of the thread that starts it.
        let start = || {
            pin(cores)?;
            anyhow::Ok(command.spawn()?)
        };
        let child = std::thread::scope(|scope| scope.spawn(start).join().expect("it cannot panic"));
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, log })
    }

    /// Tries `ready` until it succeeds, and fails with the program's output if it never does.
    pub fn wait_for<T>(&mut self, ready: impl Fn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + Duration::from_secs(300);
        loop {
            match ready() {
                Ok(value) => return Ok(value),
                Err(error) if self.child.try_wait()?.is_some() || Instant::now() > deadline => {
                    return Err(error.context(fs::read_to_string(&self.log)?));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }

    /// Sends a signal.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Makes the program's allocations fail beyond `bytes`, which ends it.
    pub fn cap_memory(&self, bytes: u64) -> Result<()> {
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        Ok(prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).map(drop)?)
    }

    /// The processor time so far, user and kernel, of the program and its children.
    pub fn cpu(&self) -> Result<Duration> {
        let id = u64::from(self.child.id());
        let mut ticks = 0;
        for entry in fs::read_dir("/proc")? {
            let Ok(stat) = fs::read_to_string(entry?.path().join("stat")) else { continue };
            let Some((head, fields)) = stat.rsplit_once(") ") else { continue };
            let fields: Vec<u64> = fields.split(' ').map(|n| n.parse().unwrap_or(0)).collect();
            let parent = fields[1];
            // These are utime, stime, cutime and cstime.
            let times = &fields[11..15];
            if parent == id || head.starts_with(&format!("{id} ")) {
                ticks += times.iter().sum::<u64>();
            }
        }
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }

    /// The processor time of the threads that it has now. Unlike [`cpu`](Self::cpu), it is exact.
    pub fn cpu_of_threads(&self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let Ok(stat) = fs::read_to_string(thread?.path().join("schedstat")) else { continue };
            nanos += stat.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    /// Resident memory in megabytes (10⁶ bytes).
    pub fn resident_mb(&self) -> Result<f64> {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.child.id()))?;
        let pages: f64 = statm.split(' ').nth(1).context("statm is short")?.parse()?;
        Ok(pages * rustix::param::page_size() as f64 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = self.signal(Signal::TERM).and(self.signal(Signal::CONT));
            _ = self.child.wait();
        }
    }
}
