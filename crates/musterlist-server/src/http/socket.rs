//! A connection's socket, which counts what is read from it against the sender's limits.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::connections::{Connection, Held, Purpose};

/// A handshake and a request fit in this, so an honest connection holds nothing for its input.
const FREE_INPUT: usize = 8 * 1024;
/// HTTP/2 and WebSockets read frames for as long as any come. After this many bytes the socket
/// says that there are none, which ends the poll and lets its meter see it.
const BYTES_A_POLL: usize = 16 * 1024;

pub(crate) struct Socket {
    stream: TcpStream,
    connection: Arc<Connection>,
    read_this_poll: usize,
    /// A buffer that has grown stays large, so the most that was ever unanswered stays counted.
    most_input: usize,
    held: Option<Held>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, connection: Arc<Connection>) -> Self {
        Self { stream, connection, read_this_poll: 0, most_input: FREE_INPUT, held: None }
    }

    fn count_input(&mut self, bytes: usize) {
        self.read_this_poll += bytes;
        let Some(meter) = self.connection.meter.as_ref().filter(|meter| !meter.is_trusted()) else {
            return;
        };
        let unanswered = self.connection.note_input(bytes);
        if unanswered > self.most_input {
            // Buffers double as they grow.
            self.most_input = unanswered.next_power_of_two();
            self.held = None;
            let held = self.connection.hold(meter, Purpose::Other, 2 * self.most_input);
            // No request may have been read yet, so there is none to refuse.
            if held.refusal.is_some() {
                self.connection.closing.cancel();
            }
            self.held = Some(held);
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read_before = std::mem::take(&mut self.read_this_poll);
        if read_before >= BYTES_A_POLL {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let filled = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.read_this_poll = read_before;
        self.count_input(buffer.filled().len() - filled);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    /// Without this, hyper would copy each answer into a buffer that nobody counts.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Socket {
    /// A reset makes the kernel drop what it has not sent, which it would otherwise keep for minutes.
    fn drop(&mut self) {
        if self.connection.closing.is_cancelled() {
            _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}
