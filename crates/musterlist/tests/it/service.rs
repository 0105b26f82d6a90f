//! The real binary as a service on a free loopback port, and the commands that talk to it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use musterlist_client::{Error, Service};
use serde_json::Value;
use tempfile::TempDir;

/// Where the hosts of tests keep their key, in place of the user's own state folder.
pub(crate) const STATE_FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/state");

/// The binary, with none of our variables from the test's own environment.
pub(crate) fn musterlist() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_musterlist"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("MUSTERLIST_")) {
        command.env_remove(name);
    }
    command.env("XDG_STATE_HOME", STATE_FOLDER);
    command
}

/// Runs `command`, which must succeed, and returns its standard output.
#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `command`, which must fail cleanly, and returns its message.
#[track_caller]
pub(crate) fn failure(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    let status = process.wait();
    assert!(matches!(status.code(), Some(1 | 2)), "{command:?}: {status}: {}", process.text());
    process.text()
}

/// Polls until `found` gives something. The deadline is generous, for busy machines.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(45);
    loop {
        match found() {
            Some(value) => return value,
            None if Instant::now() > deadline => panic!("timed out waiting for {what}"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// A process whose output is collected, and which is killed when dropped.
pub(crate) struct Process {
    child: Child,
    text: Arc<Mutex<String>>,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let text = Arc::new(Mutex::new(String::new()));
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for pipe in pipes {
            let text = text.clone();
            std::thread::spawn(move || {
                for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                    text.lock().unwrap().push_str(&(line + "\n"));
                }
            });
        }
        Self { child, text }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and standard error so far.
    pub(crate) fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    /// Waits for a line that contains `part`.
    #[track_caller]
    pub(crate) fn line_with(&self, part: &str) -> String {
        eventually(&format!("a line with {part:?}"), || {
            let has_ended = Arc::strong_count(&self.text) == 1;
            let line = self.text().lines().find(|line| line.contains(part)).map(str::to_owned);
            assert!(line.is_some() || !has_ended, "it ended without {part:?}:\n{}", self.text());
            line
        })
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        eventually("its last output", || (Arc::strong_count(&self.text) == 1).then_some(status))
    }

    /// Sends a Unix signal, such as `TERM`.
    pub(crate) fn signal(&self, name: &str) {
        output(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]));
    }

    pub(crate) fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- output of process {}:\n{}", self.child.id(), self.text());
        }
    }
}

/// `musterlist serve`.
pub(crate) struct Served {
    pub(crate) process: Process,
    pub(crate) url: String,
    pub(crate) data: Arc<TempDir>,
}

impl Served {
    pub(crate) fn start(flags: &[&str]) -> Self {
        Self::start_in(Arc::new(tempfile::tempdir().unwrap()), flags)
    }

    /// Starts on a folder that may have been served before, and waits until the list has loaded.
    pub(crate) fn start_in(data: Arc<TempDir>, flags: &[&str]) -> Self {
        let process = Process::spawn(serve(data.path()).args(flags));
        let served = Self { url: listening_url(&process), process, data };
        eventually("the list to load", || served.request("GET", "/ready", None, None).ok());
        served
    }

    /// A command aimed at this service, which can read its admin token.
    pub(crate) fn command(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = musterlist();
        command
            .args(words)
            .env("MUSTERLIST_URL", &self.url)
            .env("MUSTERLIST_DATA", self.data.path());
        command
    }

    /// Runs the space-separated `words` with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Value {
        serde_json::from_str(&output(self.command(words.split(' ')).arg("--json"))).unwrap()
    }

    pub(crate) fn request(
        &self,
        method: &str,
        path: &str,
        token: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let body = body.map(|body| body.to_string().into_bytes());
        Service::new(&self.url)?.request(method, path, token, body.as_deref())
    }

    /// Heartbeats for `app`, as `app create --json` printed it.
    pub(crate) fn heartbeat(&self, app: &Value, body: &Value) -> Result<Value, Error> {
        self.request("POST", "/v1/heartbeat", app["token"].as_str(), Some(body))
    }

    /// The rows that `query` gives in `app`.
    #[track_caller]
    pub(crate) fn servers(&self, app: &Value, query: &str) -> Vec<Value> {
        let path = format!("/v1/apps/{}/servers?{query}", app["publicId"].as_str().unwrap());
        self.request("GET", &path, None, None).unwrap()["servers"].as_array().unwrap().clone()
    }
}

/// `serve` on a free port, with no rate limit for tests that poll.
pub(crate) fn serve(data: &Path) -> Command {
    let mut command = musterlist();
    command.arg("serve").arg("--data").arg(data);
    command.env("MUSTERLIST_LISTEN", "127.0.0.1:0").env("MUSTERLIST_RATE_LIMIT", "0");
    command
}

/// The URL in the line that a service logs once it listens.
#[track_caller]
pub(crate) fn listening_url(process: &Process) -> String {
    let line = process.line_with("listening url=");
    line.split("url=").nth(1).unwrap().split(' ').next().unwrap().to_owned()
}
