//! Accepts connections, speaks HTTP on them, and ends those that stall.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Request;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{Connection, Connections};
use crate::StartError;

/// How long a connection may go without starting a request, whether it is idle or slow.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// How much longer an answer that has begun then gets.
const CLOSING_TIME: Duration = Duration::from_secs(20);
/// Just over the longest URL that hyper takes, so that an overlong query gets our own 400.
const MAX_HEAD_BYTES: usize = 72 * 1024;
const MAX_STREAMS: u32 = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Answers one request.
pub(super) trait Answer: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        connection: Arc<Connection>,
    ) -> impl Future<Output = Response> + Send;
}

/// Listens on `address`, and says which port it got. `[::]` takes IPv4 too.
pub(crate) fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let listen = || -> io::Result<_> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // On Windows this would let another program take our port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(4096)?;
        let listener = TcpListener::from_std(socket.into())?;
        listener.local_addr().map(|address| (listener, address))
    };
    listen().map_err(|error| StartError::Listen(address, error))
}

/// Serves `listener` until `connections` are drained.
pub(super) async fn accept(
    listener: TcpListener,
    connections: Arc<Connections>,
    site: impl Answer,
) {
    let site = Arc::new(site);
    let mut warned_at: Option<Instant> = None;
    let mut warn = |trouble: &dyn std::fmt::Display| {
        if warned_at.is_none_or(|at| at.elapsed() > Duration::from_secs(60)) {
            warned_at = Some(Instant::now());
            tracing::warn!("turning connections away: {trouble}");
        }
    };
    while let Some(accepted) = connections.stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => match connections.admit(peer.ip().to_canonical()) {
                Some(connection) => {
                    let stopping = connections.stopping.child_token();
                    connections.tasks.spawn(converse(stream, connection, site.clone(), stopping));
                }
                None => warn(&"--max-connections or --max-connections-per-address is reached"),
            },
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Out of descriptors, most likely. The backlog holds callers until some are free.
            Err(error) => {
                warn(&error);
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    connection: Arc<Connection>,
    site: Arc<impl Answer>,
    stopping: CancellationToken,
) {
    _ = stream.set_nodelay(true);
    let last_request = Arc::new(Mutex::new(Instant::now()));
    let noted = last_request.clone();
    let service = service_fn(move |request| {
        *noted.lock() = Instant::now();
        let (site, connection) = (site.clone(), connection.clone());
        async move { Ok::<_, Infallible>(site.answer(request, connection).await) }
    });
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(MAX_HEAD_BYTES);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES as u32);
    let mut exchange = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let quiet = async {
        loop {
            let deadline = *last_request.lock() + QUIET_TIME;
            if deadline <= Instant::now() {
                break;
            }
            sleep_until(deadline).await;
        }
    };
    tokio::select! {
        biased;
        _ = &mut exchange => return,
        _ = stopping.run_until_cancelled(quiet) => exchange.as_mut().graceful_shutdown(),
    }
    _ = timeout(CLOSING_TIME, exchange).await;
}
