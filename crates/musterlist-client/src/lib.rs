//! What a game links to host and to browse.

mod error;
#[cfg(feature = "list")]
mod service;

pub use error::Error;
pub use musterlist_api as api;
#[cfg(feature = "list")]
pub use service::Service;
