//! Takes keys from the list into a known_hosts file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::driver::random_seed;
use crate::known_hosts::{Refresh, refresh};
use crate::{Error, Query, Service};

impl Service {
    /// Refreshes the known_hosts file at `path`, which need not exist, from the servers of `app`.
    /// The file is replaced in one step, or not at all. `progress` is told how many servers have
    /// been read, and how many are expected.
    pub fn sync_known_hosts(
        &self,
        app: &str,
        path: &Path,
        accept_changed: bool,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Refresh, Error> {
        self.require_protection()?;
        if self.summary(app)?.open {
            return Err(Error::OpenApp { app: app.to_owned() });
        }
        let mut crawl = self.crawl(app, &Query::new());
        let mut rows = Vec::new();
        while let Some(row) = crawl.next() {
            rows.push(row?);
            progress(rows.len(), rows.len() + crawl.remaining());
        }
        let failure = |error| Error::system(format!("update {}", path.display()), error);
        let old = read(path).map_err(failure)?;
        let report = refresh(old.as_deref().unwrap_or_default(), &rows, accept_changed);
        if old.as_ref() != Some(&report.content) {
            replace(path, &report.content).map_err(failure)?;
        }
        Ok(report)
    }
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        // Its entries would go unseen, and with them any change of key.
        Ok(bytes) if bytes.contains(&0) || has_bare_return(&bytes) => {
            Err(io::Error::other("it must be UTF-8 text whose lines end with LF or CRLF"))
        }
        other => other.map(Some),
    }
}

fn has_bare_return(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| pair[0] == b'\r' && !matches!(pair[1], b'\r' | b'\n'))
}

/// Keeps the file's permissions and, if it is a link, the link.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let draft = path.with_added_extension(format!("{:x}.tmp", random_seed()));
    let mut file = File::create_new(&draft)?;
    let mut fill = || {
        if let Ok(old) = fs::metadata(&path) {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        file.sync_all()
    };
    let outcome = fill().and_then(|()| fs::rename(&draft, &path));
    if outcome.is_err() {
        let _ = fs::remove_file(&draft);
    }
    outcome
}
