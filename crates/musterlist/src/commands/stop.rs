//! The request to stop, for commands that run a loop of their own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    /// From now on SIGINT or SIGTERM asks the loop to end, and Ctrl-C after that ends the process.
    /// A second SIGTERM does not, since `timeout` and other supervisors send two at once.
    #[cfg(unix)]
    pub(crate) fn on_signals() -> io::Result<Self> {
        use signal_hook::consts::{SIGINT, SIGTERM};
        use signal_hook::flag;

        let asked = Arc::new(AtomicBool::new(false));
        flag::register_conditional_default(SIGINT, Arc::clone(&asked))?;
        for signal in [SIGINT, SIGTERM] {
            flag::register(signal, Arc::clone(&asked))?;
        }
        Ok(Self(asked))
    }

    /// From now on a console event asks the loop to end, and Ctrl-C after that ends the process.
    #[cfg(windows)]
    pub(crate) fn on_signals() -> io::Result<Self> {
        const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;

        let asked = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&asked);
        on_console_events(move |event| {
            let was_asked = flag.swap(true, Ordering::Relaxed);
            if was_asked && event == ConsoleEvent::CtrlC {
                std::process::exit(STATUS_CONTROL_C_EXIT.cast_signed());
            }
        })?;
        Ok(Self(asked))
    }

    pub(crate) fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[cfg(windows)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConsoleEvent {
    CtrlC,
    CtrlBreak,
    /// The console's window is being closed. Windows ends the process 5 s later.
    Close,
    Shutdown,
}

/// From now on the ways in which Windows asks a program to stop call `handle`, on a thread of their
/// own, and do not end the process. Logging off is left out, because only services are told of it,
/// and they are told whoever logs off.
#[cfg(windows)]
pub(super) fn on_console_events(
    mut handle: impl FnMut(ConsoleEvent) + Send + 'static,
) -> io::Result<()> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let mut c_keys = ctrl_c()?;
    let mut break_keys = ctrl_break()?;
    let mut closes = ctrl_close()?;
    let mut shutdowns = ctrl_shutdown()?;
    let listen = async move {
        loop {
            handle(tokio::select! {
                _ = c_keys.recv() => ConsoleEvent::CtrlC,
                _ = break_keys.recv() => ConsoleEvent::CtrlBreak,
                _ = closes.recv() => ConsoleEvent::Close,
                _ = shutdowns.recv() => ConsoleEvent::Shutdown,
            });
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(listen)).map(drop)
}
