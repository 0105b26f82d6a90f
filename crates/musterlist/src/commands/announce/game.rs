//! The game as our child: it gets our signals, and we end with its status.

use std::ffi::{OsStr, OsString};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::thread;
use std::time::Duration;

use anyhow::Context;

const TICK: Duration = Duration::from_millis(50);

pub(super) struct Game {
    child: Child,
    signals: platform::Signals,
}

impl Game {
    pub(super) fn start(program: &OsStr, arguments: &[OsString]) -> anyhow::Result<Self> {
        let signals = platform::Signals::catch()?;
        // A game and its mods have no need of the token, and crash reports tend to hold the environment.
        let child = Command::new(program).args(arguments).env_remove("MUSTERLIST_TOKEN").spawn();
        let child = child.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { child, signals })
    }

    /// Waits for the game to end, and calls `on_stop` as soon as it has been asked to.
    pub(super) fn wait(&mut self, on_stop: impl Fn()) -> anyhow::Result<ExitCode> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(exit_code(status));
            }
            if self.signals.pass_on(&self.child) {
                on_stop();
            }
            thread::sleep(TICK);
        }
    }
}

/// As a shell gives it: 128 and the signal's number for a game that was killed.
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    let code =
        status.code().or(std::os::unix::process::ExitStatusExt::signal(&status).map(|n| 128 + n));
    #[cfg(not(unix))]
    let code = status.code();
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

#[cfg(unix)]
mod platform {
    use std::io;
    use std::process::Child;

    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithOrigin;

    pub(super) struct Signals(SignalsInfo<WithOrigin>);

    impl Signals {
        pub(super) fn catch() -> io::Result<Self> {
            SignalsInfo::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2]).map(Self)
        }

        /// Gives whether one of them asked to stop.
        pub(super) fn pass_on(&mut self, child: &Child) -> bool {
            let mut asked_to_stop = false;
            for origin in self.0.pending() {
                asked_to_stop |= matches!(origin.signal, SIGINT | SIGTERM);
                // Ctrl-C has reached the game already, and many take a second one as "do not save".
                let is_typed =
                    origin.process.is_none() && matches!(origin.signal, SIGINT | SIGQUIT);
                if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| !is_typed) {
                    // It fails only if the game has just ended, which the next look will show.
                    let _ = kill_process(Pid::from_child(child), signal);
                }
            }
            asked_to_stop
        }
    }
}

/// The console gives Ctrl-C to the game by itself.
#[cfg(not(unix))]
mod platform {
    use crate::commands::stop::Stop;

    pub(super) struct Signals(Stop);

    impl Signals {
        pub(super) fn catch() -> std::io::Result<Self> {
            Stop::on_signals().map(Self)
        }

        pub(super) fn pass_on(&mut self, _: &std::process::Child) -> bool {
            self.0.is_asked()
        }
    }
}
