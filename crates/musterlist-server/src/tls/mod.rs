//! HTTPS: where the certificate comes from, and the handshake that shows it.

mod acme;
mod certificate;
mod files;
mod provider;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use certificate::Certificate;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub(crate) use provider::install_default_provider;
use provider::provider;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls_acme::acme::ACME_TLS_ALPN_NAME;
use rustls_acme::{ResolvesServerCertAcme, is_tls_alpn_challenge};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::{StartError, clock};

/// Where the certificate comes from.
#[derive(Clone, Debug)]
pub enum Tls {
    /// PEM files, which are read again whenever they change.
    Files {
        /// The certificate, followed by its intermediates.
        cert: PathBuf,
        /// Its private key.
        key: PathBuf,
    },
    /// An ACME authority, which checks `domain` by connecting to its port 443 (TLS-ALPN-01).
    Acme {
        /// The name to certify.
        domain: String,
        /// An email address for the account.
        contact: Option<String>,
        /// The authority's directory URL, if it is not Let's Encrypt.
        directory: Option<String>,
        /// A PEM file of roots to trust when calling the directory.
        ca_cert: Option<PathBuf>,
    },
}

/// The TLS of a process, which its listeners share.
#[derive(Clone)]
pub(crate) struct Https {
    acceptor: TlsAcceptor,
    shown: Arc<Shown>,
    domain: Option<String>,
}

impl Https {
    /// Also returns the endless work of keeping the certificate current.
    pub(crate) fn new(
        tls: &Tls,
        data: &Path,
    ) -> Result<(Self, BoxFuture<'static, ()>), StartError> {
        let shown = Arc::<Shown>::default();
        let mut protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let (domain, upkeep) = match tls {
            Tls::Files { cert, key } => (None, files::watch(cert, key, shown.clone())?.boxed()),
            Tls::Acme { domain, contact, directory, ca_cert } => {
                protocols.push(ACME_TLS_ALPN_NAME.to_vec());
                let order = acme::Order::new(domain, contact.as_deref(), directory.as_deref());
                let upkeep = order.keep_filled(ca_cert.as_deref(), data, shown.clone())?;
                (Some(domain.clone()), upkeep.boxed())
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("aws-lc-rs supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(shown.clone());
        config.alpn_protocols = protocols;
        // Hosts connect anew for each heartbeat. Tickets let any number of them resume.
        config.ticketer = Ticketer::new().expect("the system has randomness");
        Ok((Self { acceptor: Arc::new(config).into(), shown, domain }, upkeep))
    }

    /// The stream to speak HTTP on. A failed handshake has none, nor has an ACME challenge.
    pub(crate) async fn handshake(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await.ok()?;
        (stream.get_ref().1.alpn_protocol() != Some(ACME_TLS_ALPN_NAME)).then_some(stream)
    }

    /// The host to put in a URL, for a listener on loopback or for one beyond it.
    pub(crate) fn host(&self, on_loopback: bool) -> Option<String> {
        self.domain.clone().or_else(|| self.shown.certificate.load().as_ref()?.host(on_loopback))
    }

    /// When the certificate ends, in seconds since 1970, or 0 while there is none.
    pub(crate) fn expires_at(&self) -> u64 {
        self.shown.certificate.load().as_ref().map_or(0, |certificate| certificate.expires_at)
    }

    pub(crate) fn degraded(&self) -> Option<&'static str> {
        (self.expires_at() < clock::date()).then_some("certificate")
    }
}

/// What handshakes are shown.
#[derive(Debug, Default)]
struct Shown {
    certificate: ArcSwapOption<Certificate>,
    challenges: ArcSwapOption<ResolvesServerCertAcme>,
}

impl Shown {
    fn adopt(&self, certificate: Certificate) {
        let names = certificate.hosts.join(",");
        match certificate.expires_at.checked_sub(clock::date()) {
            Some(left) => tracing::info!(names, days_left = left / 86_400, "using a certificate"),
            None => tracing::error!(names, "the certificate has expired: clients will refuse it"),
        }
        self.certificate.store(Some(Arc::new(certificate)));
    }
}

impl ResolvesServerCert for Shown {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if is_tls_alpn_challenge(&hello) {
            return self.challenges.load().as_ref()?.resolve(hello);
        }
        Some(self.certificate.load().as_ref()?.key.clone())
    }
}
