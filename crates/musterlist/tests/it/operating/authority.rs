//! A private certificate authority, with its files in a folder.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use musterlist_client::Service;
use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tempfile::TempDir;

pub(super) struct Authority {
    root: Certificate,
    key: KeyPair,
    pub(super) folder: TempDir,
}

impl Authority {
    pub(super) fn new() -> Self {
        let (mut root, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "test root");
        let root = root.self_signed(&key).unwrap();
        let authority = Self { root, key, folder: tempfile::tempdir().unwrap() };
        fs::write(authority.path("ca.pem"), authority.root.pem()).unwrap();
        authority
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A chain and its key, valid until the start of `year`.
    pub(super) fn issue(&self, names: &str, year: i32) -> (String, String) {
        let names: Vec<_> = names.split(' ').map(str::to_owned).collect();
        let (mut leaf, key) =
            (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
        leaf.not_after = rcgen::date_time_ymd(year, 1, 1);
        let leaf = leaf.signed_by(&key, &self.root, &self.key).unwrap();
        (leaf.pem() + &self.root.pem(), key.serialize_pem())
    }

    /// Writes `cert.pem` and `key.pem`, and returns the flags that name them.
    pub(super) fn install(&self, (chain, key): (String, String)) -> [String; 2] {
        [("cert", chain), ("key", key)].map(|(kind, pem)| {
            let path = self.path(&format!("{kind}.pem"));
            fs::write(&path, pem).unwrap();
            format!("--tls-{kind}={}", path.display())
        })
    }

    /// The settings of a TLS client that trusts this authority alone.
    pub(super) fn client_config(
        &self,
        provider: CryptoProvider,
        version: &'static SupportedProtocolVersion,
    ) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.root.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(Arc::new(provider));
        let builder = builder.with_protocol_versions(&[version]).unwrap();
        Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
    }

    pub(super) fn client(&self, url: &str) -> Service {
        Service::new(url).unwrap().trust_ca(self.root.pem().as_bytes()).unwrap()
    }
}
