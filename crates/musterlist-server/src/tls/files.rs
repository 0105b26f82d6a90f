//! A certificate in files that another program renews.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Certificate, Shown};
use crate::start_error::StartError;

/// Contents are compared, since renewals swap links and folders in ways that watchers miss.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The certificate's and the key's bytes, or why they could not be read.
type Contents = Result<[Vec<u8>; 2], String>;

/// Shows the files' certificate now, and returns the work of following their changes.
pub(super) fn watch(
    cert: &Path,
    key: &Path,
    shown: Arc<Shown>,
) -> Result<impl Future<Output = ()> + use<>, StartError> {
    let paths = Arc::new([cert.to_owned(), key.to_owned()]);
    let mut judged = read(&paths);
    shown.adopt(parse(&paths, &judged).map_err(StartError::Tls)?);
    Ok(async move {
        let mut last = judged.clone();
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let reading = paths.clone();
            let Ok(now) = tokio::task::spawn_blocking(move || read(&reading)).await else { return };
            // Only what has stood still is judged: a chain that is half written can look whole.
            if now == last && now != judged {
                match parse(&paths, &now) {
                    Ok(certificate) => shown.adopt(certificate),
                    Err(cause) => tracing::warn!(cause, "keeping the old certificate"),
                }
                judged = now.clone();
            }
            last = now;
        }
    })
}

fn read([cert, key]: &[PathBuf; 2]) -> Contents {
    let read = |path: &Path| {
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    Ok([read(cert)?, read(key)?])
}

fn parse([cert, key]: &[PathBuf; 2], contents: &Contents) -> Result<Certificate, String> {
    let [chain, secret] = contents.as_ref()?;
    Certificate::parse(chain, secret).map_err(|cause| {
        format!(
            "cannot use --tls-cert {} with --tls-key {}: {cause}",
            cert.display(),
            key.display()
        )
    })
}
