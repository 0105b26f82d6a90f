//! Shows that long work is moving, on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::lan::log;

const WIPE_LINE: &str = "\r\x1b[K";

/// On a terminal, one line that is redrawn and finally wiped. In a log, a line now and then. Work
/// that is soon done shows nothing.
pub(super) struct Progress {
    shown: Instant,
    is_terminal: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { shown: Instant::now(), is_terminal: io::stderr().is_terminal() }
    }

    pub(super) fn show(&mut self, line: impl Display) {
        if self.shown.elapsed() < Duration::from_millis(if self.is_terminal { 200 } else { 3000 }) {
            return;
        }
        self.shown = Instant::now();
        if self.is_terminal {
            let _ = write!(io::stderr(), "{WIPE_LINE}{}", crate::terminal::text(&line.to_string()));
        } else {
            log(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            let _ = write!(io::stderr(), "{WIPE_LINE}");
        }
    }
}
