//! The musterlist service: heartbeats in, reachability probes out, and the public list.
//!
//! Most people run it as `musterlist serve`. To embed it:
//!
//! ```
//! use musterlist_server::{Clock, Server, Settings};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let mut settings = Settings::new(folder.path().into());
//! settings.listen = "127.0.0.1:0".parse()?;
//! let server = Server::start(settings, Clock::new()).await?;
//! println!("serving {}", server.url());
//! server.stop().await;
//! # Ok(()) }
//! ```

mod address;
mod admission;
mod catalog;
mod clock;
mod directory;
mod fleet;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod history;
mod http;
mod lane;
mod limiter;
mod metrics;
mod probe;
mod refusal;
mod secret;
mod server;
mod service;
mod settings;
mod store;
mod tls;
mod upkeep;

pub use address::is_private;
pub use clock::Clock;
pub use http::serve_latency_beacon;
pub use server::{Server, StartError};
pub use settings::Settings;
pub use store::{admin_token_file, read_admin_token};
pub use tls::Tls;

/// Property tests are seeded, so that a failure repeats.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
