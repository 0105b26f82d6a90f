//! TCP connections from a chosen address, with or without TLS, for HTTP and WebSockets alike.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use musterlist_api::Invalid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use socket2::{Domain, Socket, Type};
use ureq::http::Uri;

use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Dialer {
    source: Option<IpAddr>,
    tls: Arc<ClientConfig>,
}

impl Dialer {
    pub(crate) fn new() -> Self {
        Self { source: None, tls: tls_config(RootCertStore::empty()) }
    }

    pub(crate) fn trusting(self, pem: &[u8]) -> Result<Self, Invalid> {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if roots.is_empty() {
            let rule = "must be PEM text with at least one BEGIN CERTIFICATE block";
            return Err(Invalid::new("the certificate authority", rule));
        }
        Ok(Self { tls: tls_config(roots), ..self })
    }

    pub(crate) fn leaving_from(self, address: IpAddr) -> Self {
        Self { source: Some(address.to_canonical()), ..self }
    }

    /// Connects to one of `addresses` and, given the peer's name, starts TLS.
    pub(crate) fn dial(
        &self,
        addresses: &[SocketAddr],
        tls_name: Option<&str>,
        deadline: Instant,
    ) -> io::Result<Stream> {
        let mut tcp = DeadlineSocket { socket: self.connect(addresses, deadline)?, deadline };
        let Some(name) = tls_name else { return Ok(Stream::Plain(tcp)) };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
        tls.complete_io(&mut tcp)?;
        Ok(Stream::Tls(Box::new(StreamOwned::new(tls, tcp))))
    }

    fn connect(&self, addresses: &[SocketAddr], deadline: Instant) -> io::Result<TcpStream> {
        let ipv6_first = self.source.is_some_and(|source| source.is_ipv6());
        let may_switch = self.source.is_none_or(|ip| ip.is_ipv6() && ip.is_unspecified());
        let (preferred, others): (Vec<&SocketAddr>, Vec<&SocketAddr>) =
            addresses.iter().partition(|address| address.is_ipv6() == ipv6_first);
        match self.connect_to_any(&preferred, deadline) {
            // Only for want of a route: a passing failure must not move a listing to another family.
            Err(error) if may_switch && !others.is_empty() && lacks_route(&error, &preferred) => {
                self.connect_to_any(&others, deadline)
            }
            outcome => outcome,
        }
    }

    fn connect_to_any(&self, targets: &[&SocketAddr], deadline: Instant) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("it has no address of the game's IP version"));
        for (tried, &&target) in targets.iter().enumerate() {
            // An attempt gets half of the time that is left, and the last one all of it.
            let share = time_left(deadline)? / (targets.len() - tried).min(2) as u32;
            outcome = self.connect_to(target, share);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn connect_to(&self, target: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(target), Type::STREAM, None)?;
        if let Some(source) = self.source.filter(|source| !source.is_unspecified()) {
            socket
                .bind(&SocketAddr::new(source, 0).into())
                .map_err(|error| io::Error::other(format!("cannot send from {source}: {error}")))?;
        }
        socket.connect_timeout(&target.into(), timeout)?;
        socket.set_tcp_nodelay(true)?;
        Ok(socket.into())
    }
}

/// `localhost` names both families, of which a service often listens on one.
fn lacks_route(error: &io::Error, tried: &[&SocketAddr]) -> bool {
    matches!(error.kind(), ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable)
        || tried.iter().all(|address| address.ip().is_loopback())
}

fn tls_config(mut roots: RootCertStore) -> Arc<ClientConfig> {
    roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and builds anywhere"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

/// The host of `uri`, with no brackets around an IPv6 address.
pub(crate) fn host_of(uri: &Uri) -> Option<&str> {
    uri.host().map(|host| host.trim_matches(['[', ']'])).filter(|host| !host.is_empty())
}

/// Names the cause and the cure of a failure on the way to `url`.
pub(crate) fn explain(url: &str, error: &io::Error) -> Error {
    let url = url.to_owned();
    if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        let cause = match error {
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                "its certificate comes from an unknown authority; if that is your own, trust it \
                 (--ca-cert FILE, or in code trust_ca or ca_pem)"
                    .to_owned()
            }
            rustls::Error::InvalidCertificate(CertificateError::Other(other))
                if other.to_string() == "CaUsedAsEndEntity" =>
            {
                "its certificate is that of an authority, not a server; make a self-signed one \
                 with 'openssl req -x509 -addext basicConstraints=CA:FALSE ...'"
                    .to_owned()
            }
            rustls::Error::InvalidMessage(_) => "it does not speak TLS on that port".to_owned(),
            other => format!("{other}; check the service's certificate and this machine's clock"),
        };
        return Error::Tls { url, cause };
    }
    let cause = match error.kind() {
        ErrorKind::ConnectionRefused => {
            "nothing listens there; start the service, or check the URL".to_owned()
        }
        ErrorKind::TimedOut => "no answer in time; check the URL and any firewall".to_owned(),
        _ => format!("{error}; check the URL and this machine's network"),
    };
    Error::Unreachable { url, cause }
}

pub(crate) fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left < Duration::from_millis(1) { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// A socket with a deadline, which a peer that drips bytes cannot stretch.
#[derive(Debug)]
pub(crate) struct DeadlineSocket {
    pub(crate) socket: TcpStream,
    pub(crate) deadline: Instant,
}

impl DeadlineSocket {
    fn before_deadline<T>(
        &mut self,
        mut attempt: impl FnMut(&mut TcpStream, Duration) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt(&mut self.socket, time_left(self.deadline)?) {
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Read for DeadlineSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.before_deadline(|socket, left| {
            // Apple systems refuse this once the peer has closed, when the read cannot wait anyway.
            let _ = socket.set_read_timeout(Some(left));
            socket.read(buffer)
        })
    }
}

impl Write for DeadlineSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.before_deadline(|socket, left| {
            socket.set_write_timeout(Some(left))?;
            socket.write(bytes)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) enum Stream {
    Plain(DeadlineSocket),
    Tls(Box<StreamOwned<ClientConnection, DeadlineSocket>>),
}

impl Stream {
    pub(crate) fn tcp(&mut self) -> &mut DeadlineSocket {
        match self {
            Self::Plain(tcp) => tcp,
            Self::Tls(tls) => &mut tls.sock,
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.read(buffer),
            Self::Tls(tls) => tls.read(buffer),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(tcp) => tcp.write(bytes),
            Self::Tls(tls) => tls.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(tcp) => tcp.flush(),
            Self::Tls(tls) => tls.flush(),
        }
    }
}
