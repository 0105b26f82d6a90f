//! Accepts connections, speaks HTTP on them, and ends those that stall.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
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
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::connections::{Connection, Connections};
use crate::start_error::StartError;
use crate::tls::Https;

/// How long a connection may go with no request being answered: idle, shaking hands, sending a
/// request's head, or reading an answer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough to write a goodbye.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
/// Just over the longest URL that hyper takes, so that an overlong query gets our own 400.
const MAX_HEAD_BYTES: usize = 72 * 1024;
const MAX_STREAMS: u32 = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Answers one request.
pub(crate) trait Handler: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        connection: Arc<Connection>,
    ) -> impl Future<Output = Response> + Send;
}

/// Listens on `address`, and says which port it got. `[::]` takes IPv4 too, and only that on a
/// system that has no IPv6.
pub(crate) fn listen(mut address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    if address.ip().is_unspecified() && Socket::new(Domain::IPV6, Type::STREAM, None).is_err() {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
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
pub(crate) async fn accept(
    listener: TcpListener,
    https: Option<Https>,
    connections: Arc<Connections>,
    site: impl Handler,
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
                    _ = stream.set_nodelay(true);
                    let (site, stopping) = (site.clone(), connections.stopping.child_token());
                    let (tasks, since) = (&connections.tasks, Instant::now());
                    match https.clone() {
                        Some(https) => {
                            tasks.spawn(serve_tls(https, stream, connection, site, stopping))
                        }
                        None => tasks.spawn(serve_http(stream, since, connection, site, stopping)),
                    };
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

async fn serve_tls(
    https: Https,
    stream: TcpStream,
    connection: Arc<Connection>,
    site: Arc<impl Handler>,
    stopping: CancellationToken,
) {
    let since = Instant::now();
    let handshake = stopping.run_until_cancelled(timeout(IDLE_TIMEOUT, https.handshake(stream)));
    if let Some(Ok(Some(stream))) = handshake.await {
        serve_http(stream, since, connection, site, stopping).await;
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    since: Instant,
    connection: Arc<Connection>,
    site: Arc<impl Handler>,
    stopping: CancellationToken,
) {
    let activity = Arc::new(Mutex::new(Activity { requests: 0, last_answer: since }));
    let service = service_fn(|request| {
        let (site, connection) = (site.clone(), connection.clone());
        let open = OpenRequest::begin(&activity);
        async move {
            let _open = open;
            Ok::<_, Infallible>(site.answer(request, connection).await)
        }
    });
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(MAX_HEAD_BYTES);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES as u32);
    let mut exchange = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let serve = async {
        if stopping.run_until_cancelled(&mut exchange).await.is_none() {
            exchange.as_mut().graceful_shutdown();
            _ = (&mut exchange).await;
        }
    };
    tokio::select! {
        biased;
        () = serve => return,
        () = idle_too_long(&activity) => exchange.as_mut().graceful_shutdown(),
    }
    _ = timeout(CLOSE_TIMEOUT, exchange).await;
}

/// How many of a connection's requests are being answered, and when the last one was.
struct Activity {
    requests: u32,
    last_answer: Instant,
}

/// A request that is being answered.
struct OpenRequest(Arc<Mutex<Activity>>);

impl OpenRequest {
    fn begin(activity: &Arc<Mutex<Activity>>) -> Self {
        activity.lock().requests += 1;
        Self(activity.clone())
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut activity = self.0.lock();
        activity.requests -= 1;
        activity.last_answer = Instant::now();
    }
}

async fn idle_too_long(activity: &Mutex<Activity>) {
    loop {
        let deadline = match *activity.lock() {
            Activity { requests: 0, last_answer } => last_answer + IDLE_TIMEOUT,
            _ => Instant::now() + IDLE_TIMEOUT,
        };
        if deadline <= Instant::now() {
            return;
        }
        sleep_until(deadline).await;
    }
}
