//! The cryptography behind the service's TLS.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};

/// The provider for every TLS configuration that this crate builds itself. Its groups keep their
/// order, which puts the post-quantum X25519MLKEM768 first.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// Gives the process a default provider, unless the program that embeds the service has chosen one.
///
/// Call this before the `redis` crate makes a connection. That crate cannot be handed a provider,
/// and rustls panics when it has to choose between two, as in a program that also links the
/// client's ring.
pub(crate) fn install_default_provider() {
    // The only error is that there is a default already.
    _ = aws_lc_rs::default_provider().install_default();
}
