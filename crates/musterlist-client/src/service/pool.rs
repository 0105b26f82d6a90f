//! Connections that wait for the next request.

use std::io::ErrorKind;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::dial::Stream;

/// Shorter than servers keep an idle connection, so that we do not write into one as it closes.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
const MOST_IDLE: usize = 4;

/// The idle connections to one service, each with the time at which it became idle.
#[derive(Debug, Default)]
pub(super) struct Pool(Mutex<Vec<(Stream, Instant)>>);

impl Pool {
    pub(super) fn take(&self) -> Option<Stream> {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain_mut(|(stream, since)| since.elapsed() < LONGEST_IDLE && is_open(stream));
        idle.pop().map(|(stream, _)| stream)
    }

    pub(super) fn put(&self, stream: Stream) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MOST_IDLE {
            idle.push((stream, Instant::now()));
        }
    }
}

/// An idle connection has nothing to read, not even its end.
fn is_open(stream: &mut Stream) -> bool {
    let peeked = stream.tcp().socket.socket().peek(&mut [0]);
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
