//! What operators create and must never lose: apps, tokens, bans and locations.

mod change;
mod contents;
mod draft;
mod export;
mod version;

pub(crate) use change::{Change, Record};
pub(crate) use contents::Catalog;
pub(crate) use draft::Draft;
pub(crate) use export::Export;
pub(crate) use version::{CatalogVersion, Revision};
