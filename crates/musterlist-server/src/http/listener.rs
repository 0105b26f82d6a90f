//! Accepts connections, speaks HTTP on them, and ends those that stall or cost too much.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response, Version};
use hyper::body::{Body as _, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use socket2::{Domain, Type};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::bodies::{AnswerBody, DrainedBody};
use super::connections::{Connection, Connections};
use super::exchange::Exchange;
use super::reply::to_json;
use super::seldom::seldom;
use super::socket::Socket;
use crate::refusal::Refusal;
use crate::start_error::StartError;
use crate::tls::Https;

/// Enough to write a goodbye.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
/// Just over the longest URL that hyper takes, so that an overlong query gets our own 400.
const MAX_HEAD_BYTES: usize = 72 * 1024;
/// HTTP/2 has a head for each stream. This is still three times the longest query.
const MAX_STREAM_HEAD_BYTES: u32 = 24 * 1024;
const MAX_STREAMS: u32 = 64;
/// What an HTTP/2 peer may send ahead of our reading it.
const RECEIVE_WINDOW: u32 = 128 * 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Connections that are open only to be told why they are refused.
const MOST_BEING_REFUSED: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_millis(500);
#[cfg(target_os = "linux")]
const MOST_UNSENT_IN_KERNEL: u32 = 64 * 1024;
#[cfg(target_os = "linux")]
const PEER_TIMEOUT: Duration = Duration::from_secs(30);

/// What a listener serves.
pub(crate) trait Handler: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Body>,
        exchange: Exchange,
    ) -> impl Future<Output = Response<AnswerBody>> + Send;

    /// Is told of a connection that was refused.
    fn note_refusal(&self, _peer: IpAddr, _refusal: &Refusal) {}
}

/// Listens on `address`, and says which port it got. `[::]` takes IPv4 too, and only that on a
/// system that has no IPv6.
pub(crate) fn listen(mut address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    if address.ip().is_unspecified()
        && socket2::Socket::new(Domain::IPV6, Type::STREAM, None).is_err()
    {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
    let listen = || -> io::Result<_> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // On Windows this would let another program take our port.
        socket.set_reuse_address(cfg!(unix))?;
        socket.set_nonblocking(true)?;
        // Connections inherit these. The kernel then takes little of an answer that is not being
        // read, so the rest stays where it is counted, and it gives up on a peer that has gone.
        #[cfg(target_os = "linux")]
        {
            _ = socket.set_tcp_notsent_lowat(MOST_UNSENT_IN_KERNEL);
            _ = socket.set_tcp_user_timeout(Some(PEER_TIMEOUT));
        }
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
    let being_refused = Arc::new(Semaphore::new(MOST_BEING_REFUSED));
    let mut warned_at: Option<Instant> = None;
    let mut warn = |trouble: &dyn std::fmt::Display| {
        if warned_at.is_none_or(|at| at.elapsed() > Duration::from_secs(60)) {
            warned_at = Some(Instant::now());
            tracing::warn!("turning connections away: {trouble}");
        }
    };
    let accepting = async {
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok((stream, peer)) => (stream, peer.ip().to_canonical()),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                // Out of descriptors, most likely. The backlog holds callers until some are free.
                Err(error) => {
                    warn(&error);
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            match connections.admit(peer) {
                Ok(connection) => {
                    _ = stream.set_nodelay(true);
                    let socket = Socket::new(stream, connection.clone());
                    match https.clone() {
                        Some(https) => spawn(
                            &connection,
                            serve_tls(https, socket, connection.clone(), site.clone()),
                        ),
                        None => {
                            spawn(&connection, serve_http(socket, connection.clone(), site.clone()))
                        }
                    }
                }
                Err(refusal) => {
                    warn(&format_args!("{peer}: {refusal}"));
                    site.note_refusal(peer, &refusal);
                    // Over TLS, telling would take the handshake that the refusal is there to save.
                    if let (None, Ok(place)) = (&https, being_refused.clone().try_acquire_owned()) {
                        tokio::spawn(async move {
                            _ = timeout(REFUSAL_TIMEOUT, refuse(stream, refusal)).await;
                            drop(place);
                        });
                    }
                }
            }
        }
    };
    let serving = async { tokio::join!(accepting, connections.keep_tidy()) };
    connections.stopping.run_until_cancelled(serving).await;
}

/// Answers whatever is asked first. To close with that unread would reset the answer away.
async fn refuse(mut stream: TcpStream, refusal: Refusal) -> io::Result<()> {
    _ = stream.read(&mut vec![0; 4096]).await?;
    let body = to_json(&refusal.body());
    let head = format!(
        "HTTP/1.1 {}\r\ncontent-type: application/json\r\ncache-control: no-store\r\n\
         access-control-allow-origin: *\r\nretry-after: {}\r\nconnection: close\r\n\
         content-length: {}\r\n\r\n",
        refusal.status(),
        refusal.retry_after().unwrap_or(1),
        body.len(),
    );
    stream.write_all(&[head.as_bytes(), &body].concat()).await
}

/// Runs one of a connection's tasks under its meter, until the connection is closed.
fn spawn(connection: &Arc<Connection>, task: impl Future<Output = ()> + Send + 'static) {
    let (connection, tasks) = (connection.clone(), connection.pool.tasks.clone());
    // Boxed, since each layer around it would otherwise keep room for a copy.
    let task = Box::pin(task);
    tasks.spawn(async move {
        let metered = async {
            let Some(meter) = &connection.meter else { return task.await };
            if meter.run(task).await.is_none() {
                connection.closing.cancel();
            }
        };
        tokio::select! {
            biased;
            () = seldom(connection.closing.cancelled()) => {}
            () = metered => {}
        }
    });
}

/// Gives HTTP/2 its tasks, one for each stream.
#[derive(Clone)]
struct StreamExecutor(Arc<Connection>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        spawn(&self.0, stream);
    }
}

async fn serve_tls(
    https: Https,
    socket: Socket,
    connection: Arc<Connection>,
    site: Arc<impl Handler>,
) {
    let stream = tokio::select! {
        stream = https.handshake(socket) => stream,
        _ = connection.stalled() => None,
        () = connection.pool.stopping.cancelled() => None,
    };
    if let Some(stream) = stream {
        serve_http(stream, connection, site).await;
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Arc<Connection>,
    site: Arc<impl Handler>,
) {
    let service = service_fn(|request: Request<Incoming>| {
        let (site, exchange) = (site.clone(), Exchange::begin(&connection, &request));
        let needs_draining =
            request.version() == Version::HTTP_2 && !request.body().is_end_stream();
        let request = match needs_draining {
            true => request.map(|body| Body::new(DrainedBody(Some(body)))),
            false => request.map(Body::new),
        };
        async move { Ok::<_, Infallible>(site.answer(request, exchange).await) }
    });
    let mut http = Builder::new(StreamExecutor(connection.clone()));
    http.http1().max_buf_size(MAX_HEAD_BYTES);
    http.http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_STREAM_HEAD_BYTES)
        .initial_connection_window_size(RECEIVE_WINDOW)
        .initial_stream_window_size(RECEIVE_WINDOW);
    let mut served = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
    let stopping = &connection.pool.stopping;
    let serve = async {
        tokio::select! {
            biased;
            _ = &mut served => return,
            () = seldom(stopping.cancelled()) => served.as_mut().graceful_shutdown(),
        }
        _ = (&mut served).await;
    };
    let has_unread_answer = tokio::select! {
        biased;
        () = serve => return,
        has_unread_answer = seldom(connection.stalled()) => has_unread_answer,
    };
    if has_unread_answer {
        return connection.closing.cancel();
    }
    served.as_mut().graceful_shutdown();
    _ = timeout(CLOSE_TIMEOUT, served).await;
}
