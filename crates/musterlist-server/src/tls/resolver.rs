//! Chooses the certificate for each handshake.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use crate::clock;

/// The protocol that an authority asks for when it validates a name (RFC 8737).
pub(super) const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

/// The certificates in use, which can be replaced while handshakes go on.
#[derive(Debug, Default)]
pub(super) struct CertificateResolver {
    certificate: ArcSwapOption<Certificate>,
    challenge: ArcSwapOption<CertifiedKey>,
}

impl CertificateResolver {
    /// The certificate that clients get.
    pub(super) fn certificate(&self) -> Option<Arc<Certificate>> {
        self.certificate.load_full()
    }

    /// Gives `certificate` to clients from now on. Open connections are not affected.
    pub(super) fn set_certificate(&self, certificate: Certificate) {
        let names = certificate.hosts.join(",");
        match certificate.expires_at.checked_sub(clock::date()) {
            Some(left) => tracing::info!(names, days_left = left / 86_400, "using a certificate"),
            None => tracing::error!(names, "the certificate has expired: clients will refuse it"),
        }
        self.certificate.store(Some(Arc::new(certificate)));
    }

    /// Sets or removes the certificate that answers an authority's challenge.
    pub(super) fn set_challenge(&self, challenge: Option<CertifiedKey>) {
        self.challenge.store(challenge.map(Arc::new));
    }
}

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // An authority offers this protocol alone, so a client that lists it among others is not
        // one. The name is not compared, because a process has only one.
        if hello.alpn().is_some_and(|protocols| protocols.eq([ACME_PROTOCOL])) {
            return self.challenge.load_full();
        }
        Some(self.certificate.load().as_ref()?.key.clone())
    }
}
