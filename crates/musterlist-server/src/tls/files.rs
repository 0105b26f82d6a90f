//! A certificate in files that another program renews.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::certificate::Certificate;
use super::resolver::CertificateResolver;
use crate::background::off_workers;
use crate::start_error::StartError;

/// The files are polled, since renewals swap links and folders in ways that watchers miss.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Puts the files' certificate to use now, and returns the work of following their changes.
pub(super) fn watch(
    cert: &Path,
    key: &Path,
    resolver: Arc<CertificateResolver>,
) -> Result<impl Future<Output = ()> + use<>, StartError> {
    let files = Arc::new(Files { cert: cert.to_owned(), key: key.to_owned() });
    let mut last_parsed = files.read();
    resolver.set_certificate(files.parse(&last_parsed).map_err(StartError::Tls)?);
    Ok(async move {
        let mut previous = last_parsed.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let reader = files.clone();
            let current = off_workers(move || reader.read()).await;
            // A chain that is half written can look whole, so contents count only once two polls
            // agree. They are parsed once, so that a broken pair is logged once.
            if current == previous && current != last_parsed {
                match files.parse(&current) {
                    Ok(certificate) => resolver.set_certificate(certificate),
                    Err(cause) => tracing::warn!(cause, "keeping the old certificate"),
                }
                last_parsed = current.clone();
            }
            previous = current;
        }
    })
}

struct Files {
    cert: PathBuf,
    key: PathBuf,
}

#[derive(Clone, PartialEq)]
struct Contents {
    cert: Vec<u8>,
    key: Vec<u8>,
}

impl Files {
    fn read(&self) -> Result<Contents, String> {
        let read = |path: &Path| {
            fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        Ok(Contents { cert: read(&self.cert)?, key: read(&self.key)? })
    }

    fn parse(&self, contents: &Result<Contents, String>) -> Result<Certificate, String> {
        let contents = contents.as_ref()?;
        Certificate::parse(&contents.cert, &contents.key).map_err(|cause| {
            format!(
                "cannot use --tls-cert {} with --tls-key {}: {cause}",
                self.cert.display(),
                self.key.display()
            )
        })
    }
}
