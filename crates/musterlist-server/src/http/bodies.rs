//! The bodies of requests and of answers, as the connection's limits need them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as HttpBody, Buf, Frame, Incoming, SizeHint};

use super::connections::Held;

const MOST_DRAINED: usize = 64 * 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// An answer whose bytes count until the last of them has gone to the socket. Every answer here is
/// one frame, so that frame takes the count along into hyper's queue.
pub(crate) struct AnswerBody {
    pub(super) body: Body,
    pub(super) held: Option<Held>,
}

pub(crate) struct HeldBytes {
    bytes: Bytes,
    _held: Option<Held>,
}

impl HttpBody for AnswerBody {
    type Data = HeldBytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<HeldBytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let hold = |bytes| HeldBytes { bytes, _held: self.held.take() };
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(hold))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Buf for HeldBytes {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

/// The body of an HTTP/2 request. A refusal leaves it unread, and dropping it would then reset the
/// stream, which makes curl and others throw the refusal away. So the rest is read and discarded.
pub(super) struct DrainedBody(pub(super) Option<Incoming>);

impl HttpBody for DrainedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }
}

impl Drop for DrainedBody {
    fn drop(&mut self) {
        let Some(body) = self.0.take().filter(|body| !body.is_end_stream()) else { return };
        let drain = async {
            let mut body = Limited::new(body, MOST_DRAINED);
            while let Some(Ok(_)) = body.frame().await {}
        };
        // The stream keeps its place among the connection's 64 meanwhile, which bounds these tasks.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async { tokio::time::timeout(DRAIN_TIMEOUT, drain).await });
        }
    }
}
