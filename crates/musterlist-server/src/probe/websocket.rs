//! The `websocket` probe: the listed address completes the upgrade for the URL, and the URL's name
//! leads there.
//!
//! The connection goes to the listed address whatever the name resolves to, so a name cannot aim a
//! probe anywhere else. And the name is looked up only once the upgrade has passed.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Resolver, TokioResolver};
use musterlist_registry::{Probe, ProbeFailure};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::background::off_workers;
use crate::tls::provider;

/// Names that the resolver remembers, whose answers strangers choose.
const CACHED_NAMES: u64 = 256;

/// Both parts are made for the first probe that needs them, since that reads the system's files.
#[derive(Default)]
pub(super) struct WebSocketProber {
    connector: OnceCell<TlsConnector>,
    resolver: OnceCell<TokioResolver>,
}

impl WebSocketProber {
    /// Runs `probe` on a connection to its target. The outer error is the service's own trouble.
    pub(super) async fn check(
        &self,
        probe: &Probe,
        stream: TcpStream,
    ) -> io::Result<Result<(), ProbeFailure>> {
        let (Some(text), Some(url)) = (&probe.url, probe.websocket_url()) else {
            return Ok(Err(ProbeFailure::WrongAnswer));
        };
        let upgraded = if url.uses_tls {
            let connector = self.connector.get_or_init(|| off_workers(connector)).await;
            let Ok(name) = ServerName::try_from(url.host.to_owned()) else {
                return Ok(Err(ProbeFailure::Certificate));
            };
            match connector.connect(name, stream).await {
                Ok(stream) => upgrade(text, stream).await,
                Err(_) => Err(ProbeFailure::Certificate),
            }
        } else {
            upgrade(text, stream).await
        };
        if upgraded.is_ok() && !self.leads_to(url.host, probe.target.ip).await? {
            return Ok(Err(ProbeFailure::OtherName));
        }
        Ok(upgraded)
    }

    async fn leads_to(&self, host: &str, ip: IpAddr) -> io::Result<bool> {
        if let Ok(literal) = host.parse::<IpAddr>() {
            return Ok(literal.to_canonical() == ip);
        }
        let Ok(mut name) = Name::from_ascii(host) else { return Ok(false) };
        // Players do not have this machine's search domains.
        name.set_fqdn(true);
        let resolver = self.resolver.get_or_try_init(|| off_workers(resolver)).await?;
        let kind = if ip.is_ipv4() { RecordType::A } else { RecordType::AAAA };
        let Ok(lookup) = resolver.lookup(name, kind).await else { return Ok(false) };
        Ok(lookup.answers().iter().any(|record| record.data.ip_addr() == Some(ip)))
    }
}

async fn upgrade(
    url: &str,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) -> Result<(), ProbeFailure> {
    // Nothing is read after the handshake, so the socket needs next to no buffer.
    let config = WebSocketConfig::default().read_buffer_size(1024);
    let handshake = tokio_tungstenite::client_async_with_config(url, stream, Some(config)).await;
    let (mut socket, _) = handshake.map_err(|_| ProbeFailure::WrongAnswer)?;
    // The game has passed whether or not it takes our goodbye.
    _ = socket.close(None).await;
    Ok(())
}

/// Trusts the public authorities that were known at the build, and the system's.
fn connector() -> TlsConnector {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("aws-lc-rs supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    // A resumed session would not show the certificate again.
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config).into()
}

fn resolver() -> io::Result<TokioResolver> {
    let mut builder = Resolver::builder_tokio().map_err(io::Error::other)?;
    builder.options_mut().cache_size = CACHED_NAMES;
    builder.build().map_err(io::Error::other)
}
