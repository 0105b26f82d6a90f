//! A socket and a thread of our own that answer the echo.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::{Echo, EchoResponder, Error, worker};

/// How soon the thread notices that it should end.
const READ_TIMEOUT: Duration = Duration::from_millis(200);

/// The port is free again once this has been dropped.
#[derive(Debug)]
pub(super) struct EchoPort {
    pub(super) probed: SocketAddr,
    closing: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl EchoPort {
    pub(super) fn open(probed: SocketAddr, game_address: Option<IpAddr>) -> Result<Self, Error> {
        let socket = bind(probed, game_address).map_err(|error| {
            let cause = format!("{error}; choose a free one as the query port (--query-port)");
            Error::system(format!("open the echo port, UDP {}", probed.port()), cause)
        })?;
        let closing = Arc::new(AtomicBool::new(false));
        let flag = closing.clone();
        let thread = worker::spawn("echo", move || answer(&socket, &flag))?;
        Ok(Self { probed, closing, thread: Some(thread) })
    }
}

impl Drop for EchoPort {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// An answer must come from the probed address, which on a machine with several only a socket bound
/// to it can promise. Behind NAT that address is not ours.
fn bind(probed: SocketAddr, game_address: Option<IpAddr>) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if probed.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(probed).or_else(|error| match error.kind() {
        ErrorKind::AddrNotAvailable => {
            let ip = game_address.filter(|ip| ip.is_ipv4() == probed.is_ipv4());
            UdpSocket::bind((ip.unwrap_or(any), probed.port()))
        }
        _ => Err(error),
    })?;
    socket.set_read_timeout(Some(READ_TIMEOUT))?;
    Ok(socket)
}

fn answer(socket: &UdpSocket, closing: &AtomicBool) {
    let mut responder = EchoResponder::default();
    let started = Instant::now();
    // One byte more than a probe, so that a longer datagram is not cut down to one.
    let mut buffer = [0; musterlist_api::echo::LEN + 1];
    while !closing.load(Ordering::Relaxed) {
        if let Ok((length, source)) = socket.recv_from(&mut buffer)
            && responder.handle(started.elapsed(), source, &buffer[..length]) == Echo::SendBack
        {
            let _ = socket.send_to(&buffer[..length], source);
        }
    }
}
