//! The files under `acme/` in the data folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use instant_acme::Key;
use rustls::pki_types::PrivatePkcs8KeyDer;
use xxhash_rust::xxh3::xxh3_64;

use super::schedule::Cooldown;
use crate::data_folder;
use crate::start_error::StartError;
use crate::tls::certificate::Certificate;

/// Where one name's files are. They are read at the start, and after that only written.
///
/// A write that fails is logged and nothing more. The caller goes on with what it has in memory,
/// so that a full disk neither causes new orders nor lets the certificate expire.
pub(super) struct Storage {
    account_key: PathBuf,
    certificate: PathBuf,
    cooldown: PathBuf,
}

impl Storage {
    pub(super) fn open(data: &Path, directory: &str, domain: &str) -> Result<Self, StartError> {
        // Each authority has a folder, or a trial with a staging one would leave its certificate.
        let authority = format!("{:016x}", xxh3_64(directory.as_bytes()));
        let folder = data.join("acme").join(authority);
        data_folder::create(&folder)?;
        Ok(Self {
            account_key: folder.join("account.der"),
            certificate: folder.join(format!("{domain}.pem")),
            cooldown: folder.join(format!("{domain}.cooldown.json")),
        })
    }

    pub(super) fn read_account_key(
        &self,
    ) -> Result<Option<PrivatePkcs8KeyDer<'static>>, StartError> {
        read(&self.account_key, |der| {
            let key = PrivatePkcs8KeyDer::from(der);
            Key::from_pkcs8_der(key.clone_key()).map_err(|error| error.to_string())?;
            Ok(key)
        })
    }

    pub(super) fn read_certificate(&self) -> Result<Option<Certificate>, StartError> {
        read(&self.certificate, |pem| Certificate::parse(&pem, &pem))
    }

    pub(super) fn read_cooldown(&self) -> Result<Option<Cooldown>, StartError> {
        read(&self.cooldown, |json| {
            serde_json::from_slice(&json).map_err(|error| error.to_string())
        })
    }

    pub(super) fn cooldown_file(&self) -> &Path {
        &self.cooldown
    }

    pub(super) async fn write_account_key(&self, key: &PrivatePkcs8KeyDer<'_>) {
        write(&self.account_key, key.secret_pkcs8_der().to_vec()).await;
    }

    /// `pem` holds the key and then the chain. One file cannot be left with half a pair.
    pub(super) async fn write_certificate(&self, pem: String) {
        write(&self.certificate, pem.into_bytes()).await;
    }

    pub(super) async fn write_cooldown(&self, cooldown: Cooldown) {
        let json = serde_json::to_vec(&cooldown).expect("numbers are valid JSON");
        write(&self.cooldown, json).await;
    }
}

/// A damaged file counts as missing, since all of these can be made again. A file that cannot be
/// read is an error, because it may well be whole.
fn read<T>(
    path: &Path,
    parse: impl FnOnce(Vec<u8>) -> Result<T, String>,
) -> Result<Option<T>, StartError> {
    match std::fs::read(path).map(parse) {
        Ok(Ok(value)) => Ok(Some(value)),
        Ok(Err(cause)) => {
            tracing::warn!(file = ?path, cause, "a damaged ACME file will be replaced");
            Ok(None)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(StartError::Data(path.to_owned(), error.to_string())),
    }
}

async fn write(path: &Path, bytes: Vec<u8>) {
    let target = path.to_owned();
    let replace = move || data_folder::replace(&target, |file| file.write_all(&bytes));
    let written = tokio::task::spawn_blocking(replace).await;
    if let Err(error) = written.unwrap_or_else(|error| Err(error.into())) {
        let cause = error.to_string();
        tracing::error!(file = ?path, cause, "cannot store an ACME file, so a restart will lose it");
    }
}
