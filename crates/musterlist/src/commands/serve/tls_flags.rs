//! The flags that turn HTTPS on, for `serve` and `latency-beacon`.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use musterlist_server::Tls;

/// Where to listen with TLS, unless told: port 443 of every address, IPv4 included.
pub(super) const HTTPS_ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V6(Ipv6Addr::UNSPECIFIED), 443);

#[derive(clap::Args)]
#[command(next_help_heading = "HTTPS")]
pub(super) struct TlsFlags {
    /// Get a certificate for this name from Let's Encrypt, accepting its terms, and renew it
    #[arg(long, env = "MUSTERLIST_ACME", value_name = "DOMAIN", value_parser = domain)]
    acme: Option<String>,
    /// An email address for the certificate authority
    #[arg(long, env = "MUSTERLIST_ACME_CONTACT", value_name = "EMAIL", value_parser = email)]
    acme_contact: Option<String>,
    /// The directory of another ACME authority
    #[arg(long, env = "MUSTERLIST_ACME_DIRECTORY", value_name = "URL", value_parser = https_url)]
    acme_directory: Option<String>,
    /// Trust the roots in this PEM file when calling that directory
    #[arg(long, env = "MUSTERLIST_ACME_CA_CERT", value_name = "FILE")]
    acme_ca_cert: Option<PathBuf>,
    /// A PEM certificate and its intermediates, read again when they change
    #[arg(long, env = "MUSTERLIST_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "MUSTERLIST_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl TlsFlags {
    /// Combinations are judged here, since clap cannot see what a config file adds.
    pub(super) fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let (contact, directory) = (self.acme_contact.clone(), self.acme_directory.clone());
        let ca_cert = self.acme_ca_cert.clone();
        ensure!(
            self.acme.is_some() || contact.is_none() && directory.is_none() && ca_cert.is_none(),
            "--acme-contact, --acme-directory and --acme-ca-cert need --acme DOMAIN"
        );
        Ok(match (self.acme.clone(), self.tls_cert.clone(), self.tls_key.clone()) {
            (None, None, None) => None,
            (Some(domain), None, None) => Some(Tls::Acme { domain, contact, directory, ca_cert }),
            (None, Some(cert), Some(key)) => Some(Tls::Files { cert, key }),
            (Some(_), ..) => bail!("give --acme, or --tls-cert and --tls-key, but not both"),
            (None, ..) => bail!("--tls-cert and --tls-key go together; they may name one file"),
        })
    }
}

fn domain(text: &str) -> Result<String, &'static str> {
    let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let fits = name.split('.').all(is_label) && name.parse::<std::net::IpAddr>().is_err();
    fits.then_some(name).ok_or("give one DNS name in ASCII, like list.example.com")
}

fn email(text: &str) -> Result<String, &'static str> {
    let address = text.trim().trim_start_matches("mailto:");
    address.contains('@').then(|| address.to_owned()).ok_or("give an email address")
}

fn https_url(text: &str) -> Result<String, &'static str> {
    let url = text.trim();
    url.starts_with("https://").then(|| url.to_owned()).ok_or("give a URL that starts https://")
}
