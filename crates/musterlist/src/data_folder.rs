//! Where a service on this machine keeps its data.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// `given`, or else the platform's folder for this user.
pub(crate) fn data_folder(given: Option<&Path>) -> anyhow::Result<PathBuf> {
    let usual = || dirs::data_local_dir().map(|folder| folder.join("musterlist"));
    given
        .map(Path::to_owned)
        .or_else(usual)
        .context("this user has no home folder: give --data DIR")
}
