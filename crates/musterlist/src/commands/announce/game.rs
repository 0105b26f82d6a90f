//! The game as our child: it gets our signals, and we end with its status.

use std::ffi::{OsStr, OsString};
use std::process::{Child, Command, ExitStatus};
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
        let mut command = Command::new(program);
        // A game and its mods have no need of these, and crash reports tend to hold the environment.
        command.args(arguments).env_remove("MUSTERLIST_TOKEN").env_remove("MUSTERLIST_SECRET");
        let child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { child, signals })
    }

    /// Waits for the game to end, and calls `on_stop` as soon as it has been asked to.
    pub(super) fn wait(&mut self, on_stop: impl Fn()) -> anyhow::Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            if self.signals.pass_on(&self.child) {
                on_stop();
            }
            thread::sleep(TICK);
        }
    }
}

/// As a shell gives it: 128 and the signal's number for a game that was killed.
pub(super) fn exit_code(status: ExitStatus) -> i32 {
    #[cfg(unix)]
    let code =
        status.code().or(std::os::unix::process::ExitStatusExt::signal(&status).map(|n| 128 + n));
    #[cfg(not(unix))]
    let code = status.code();
    code.unwrap_or(1)
}

#[cfg(unix)]
mod platform {
    use std::fs::File;
    use std::io;
    use std::process::Child;

    use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
    use rustix::termios::tcgetpgrp;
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
                // Linux names no sender for a key. macOS names the terminal's program, so there a
                // key cannot be told from `kill`.
                let may_be_typed = matches!(origin.signal, SIGINT | SIGQUIT)
                    && (origin.process.is_none() || !cfg!(target_os = "linux"));
                // Ctrl-C has reached the game already, and many take a second one as "do not save".
                if may_be_typed && shares_our_keyboard(child) {
                    continue;
                }
                if let Some(signal) = Signal::from_named_raw(origin.signal) {
                    // It fails only if the game has just ended, which the next look will show.
                    let _ = kill_process(Pid::from_child(child), signal);
                }
            }
            asked_to_stop
        }
    }

    /// A terminal signals its foreground process group, which a game may have left.
    fn shares_our_keyboard(child: &Child) -> bool {
        let foreground = File::open("/dev/tty").ok().and_then(|terminal| tcgetpgrp(terminal).ok());
        foreground == Some(getpgrp()) && foreground == getpgid(Some(Pid::from_child(child))).ok()
    }
}

/// The console gives its events to the game by itself. We outlast any number of them, so that the
/// game's status can pass on.
#[cfg(windows)]
mod platform {
    use std::io;
    use std::process::Child;
    use std::sync::mpsc::{self, Receiver};

    use crate::commands::stop::on_console_events;

    pub(super) struct Signals(Receiver<()>);

    impl Signals {
        pub(super) fn catch() -> io::Result<Self> {
            let (sender, events) = mpsc::channel();
            on_console_events(move |_| _ = sender.send(()))?;
            Ok(Self(events))
        }

        /// Gives whether one of them asked to stop.
        pub(super) fn pass_on(&mut self, _: &Child) -> bool {
            self.0.try_recv().is_ok()
        }
    }
}
