//! A certificate that is ordered and renewed by ACME, and kept in the data folder.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use rustls_acme::acme::LETS_ENCRYPT_PRODUCTION_DIRECTORY;
use rustls_acme::{AccountCache, AcmeConfig, CertCache, EventError};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::{Certificate, Shown, certificate};
use crate::StartError;
use crate::store::folder;

/// rustls-acme waits for an answer for ever, and for a renewal on a clock that stops while the
/// machine sleeps. After this long without news it starts afresh, which costs no request.
const PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);

/// What to ask of whom.
pub(super) struct Order {
    domain: String,
    contact: Option<String>,
    directory: String,
}

impl Order {
    pub(super) fn new(domain: &str, contact: Option<&str>, directory: Option<&str>) -> Self {
        Self {
            domain: domain.to_owned(),
            contact: contact.map(|address| format!("mailto:{address}")),
            directory: directory.unwrap_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY).to_owned(),
        }
    }

    /// Shows the stored certificate now, if there is one, and returns the work of getting the next.
    pub(super) fn keep_filled(
        self,
        ca_cert: Option<&Path>,
        data: &Path,
        shown: Arc<Shown>,
    ) -> Result<impl Future<Output = ()> + use<>, StartError> {
        let client = client_config(ca_cert)?;
        let cache = Cache::open(&self, data, shown.clone())?;
        Ok(async move {
            loop {
                let mut state = AcmeConfig::new_with_client_config([&self.domain], client.clone())
                    .contact(&self.contact)
                    .directory(&self.directory)
                    .cache(cache.clone())
                    .state();
                shown.challenges.store(Some(state.resolver()));
                while let Ok(Some(event)) = timeout(PATIENCE, state.next()).await {
                    match event {
                        Ok(_) => {}
                        Err(EventError::Order(error)) => tracing::error!(
                            cause = error.to_string(),
                            "cannot get a certificate, and will try again: the name {} must lead \
                             to this machine, and its TCP port 443 to this service",
                            self.domain
                        ),
                        Err(error) => tracing::error!(cause = error.to_string(), "ACME failed"),
                    }
                }
            }
        })
    }
}

fn client_config(ca_cert: Option<&Path>) -> Result<Arc<ClientConfig>, StartError> {
    let mut roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    if let Some(path) = ca_cert {
        let unusable = |cause: &dyn std::fmt::Display| {
            StartError::Tls(format!("cannot use --acme-ca-cert {}: {cause}", path.display()))
        };
        let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
        for root in certificate::certificates(&pem).map_err(|cause| unusable(&cause))? {
            roots.add(root).map_err(|error| unusable(&error))?;
        }
    }
    let builder = ClientConfig::builder_with_provider(super::provider())
        .with_safe_default_protocol_versions()
        .expect("aws-lc-rs supports the default versions");
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

/// The account's key and the certificate, on disk and in memory, so that a full disk does not
/// cause new orders, which authorities ration.
#[derive(Clone)]
struct Cache {
    account: PathBuf,
    certificate: PathBuf,
    contents: Arc<Mutex<HashMap<PathBuf, Vec<u8>>>>,
    shown: Arc<Shown>,
}

impl Cache {
    fn open(order: &Order, data: &Path, shown: Arc<Shown>) -> Result<Self, StartError> {
        // A folder for each authority, or a trial with a staging one would leave its certificate.
        let authority = format!("{:016x}", xxh3_64(order.directory.as_bytes()));
        let folder = data.join("acme").join(authority);
        folder::create(&folder)?;
        let account = folder.join("account.der");
        let certificate = folder.join(format!("{}.pem", order.domain));
        let mut contents = HashMap::new();
        for path in [&account, &certificate] {
            match std::fs::read(path) {
                Ok(bytes) => _ = contents.insert(path.clone(), bytes),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(StartError::Data(path.clone(), error.to_string())),
            }
        }
        match contents.get(&certificate).map(|pem| Certificate::parse(pem, pem)) {
            Some(Ok(stored)) => shown.adopt(stored),
            Some(Err(cause)) => {
                tracing::warn!(file = ?certificate, cause, "replacing the stored certificate");
                contents.remove(&certificate);
            }
            None => tracing::info!(domain = order.domain, "ordering a certificate"),
        }
        Ok(Self { account, certificate, contents: Arc::new(contents.into()), shown })
    }

    async fn store(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (path, bytes) = (path.to_owned(), bytes.to_vec());
        self.contents.lock().insert(path.clone(), bytes.clone());
        let write = move || folder::replace(&path, |file| file.write_all(&bytes));
        tokio::task::spawn_blocking(write).await?
    }
}

#[async_trait]
impl CertCache for Cache {
    type EC = io::Error;

    async fn load_cert(&self, _: &[String], _: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.contents.lock().get(&self.certificate).cloned())
    }

    async fn store_cert(&self, _: &[String], _: &str, pem: &[u8]) -> io::Result<()> {
        let certificate = Certificate::parse(pem, pem).map_err(io::Error::other)?;
        let stored = self.store(&self.certificate, pem).await;
        self.shown.adopt(certificate);
        stored
    }
}

#[async_trait]
impl AccountCache for Cache {
    type EA = io::Error;

    async fn load_account(&self, _: &[String], _: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.contents.lock().get(&self.account).cloned())
    }

    async fn store_account(&self, _: &[String], _: &str, key: &[u8]) -> io::Result<()> {
        self.store(&self.account, key).await
    }
}
