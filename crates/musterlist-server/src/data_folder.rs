//! The data folder, and the admin token in it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::secret;
use crate::start_error::StartError;

/// The file in which a service that stores in `data` keeps its admin token.
pub fn admin_token_file(data: &Path) -> PathBuf {
    data.join("admin-token")
}

/// The token in such a file, however an editor has saved it.
pub fn read_admin_token(file: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(file)?.trim_start_matches('\u{feff}').trim().to_owned())
}

pub(crate) fn create(data: &Path) -> Result<(), StartError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let created = builder.recursive(true).create(data);
    created.map_err(|error| StartError::Data(data.to_owned(), error.to_string()))
}

/// The folder's admin token, which is made on first use.
pub(crate) fn stored_admin_token(data: &Path) -> Result<String, StartError> {
    let path = admin_token_file(data);
    let token = match read_admin_token(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let token = secret::random("msa_", 40);
            replace(&path, |file| writeln!(file, "{token}")).map(|()| token)
        }
        other => other,
    };
    token.map_err(|error| StartError::Data(path, error.to_string()))
}

/// Writes a file that only its owner can read, whole or not at all.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    // A fixed name, so that kills in mid-write leave one stray file and not one each.
    let draft = path.with_extension("draft");
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written =
        options.write(true).create(true).truncate(true).open(&draft).and_then(|mut file| {
            write(&mut file)?;
            file.sync_all()
        });
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
}
