//! A certificate chain and its key, checked to belong together.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use super::provider::provider;

#[derive(Debug)]
pub(super) struct Certificate {
    pub(super) key: Arc<CertifiedKey>,
    /// The names that it is for, as a URL has them.
    pub(super) hosts: Vec<String>,
    /// The first second of its validity, since 1970.
    starts_at: u64,
    /// The last second of its validity, since 1970.
    pub(super) expires_at: u64,
}

impl Certificate {
    /// Reads PEM texts, which may be one and the same. The error says what is wrong with them.
    pub(super) fn parse(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = parse_certificates(chain)?;
        let key =
            PrivateKeyDer::from_pem_slice(without_byte_order_mark(key)).map_err(
                |error| match error {
                    pem::Error::NoItemsFound => {
                        "the key must be PEM text with an unencrypted PRIVATE KEY"
                    }
                    _ => "the key is cut short or damaged",
                },
            )?;
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|error| format!("the certificate is damaged: {error}"))?;
        let starts_at = leaf.validity().not_before.timestamp().try_into().unwrap_or(0);
        let expires_at = leaf.validity().not_after.timestamp().try_into().unwrap_or(0);
        let names = leaf.subject_alternative_name().ok().flatten();
        let hosts = names.iter().flat_map(|names| &names.value.general_names).filter_map(url_host);
        let hosts = hosts.collect();
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(key) => Ok(Self { key: Arc::new(key), hosts, starts_at, expires_at }),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err("the key does not belong to the first certificate".into())
            }
            Err(error) => Err(format!(
                "it takes an X.509 v3 certificate with an ECDSA (P-256, P-384, P-521), Ed25519 or \
                 RSA (2048 to 8192 bits) key: {error}"
            )),
        }
    }

    pub(super) fn validity(&self) -> Range<u64> {
        self.starts_at..self.expires_at
    }

    /// The name most likely to reach a listener on loopback, or one beyond it.
    pub(super) fn host(&self, on_loopback: bool) -> Option<String> {
        let is_loopback = |host: &str| {
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback())
        };
        let exact = self.hosts.iter().filter(|host| !host.contains('*'));
        exact.min_by_key(|host| is_loopback(host) != on_loopback).cloned()
    }
}

/// Every certificate in a PEM text, of which there is at least one.
pub(super) fn parse_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    match CertificateDer::pem_slice_iter(without_byte_order_mark(pem))
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(all) if all.is_empty() => Err("the certificate must be PEM text with a CERTIFICATE"),
        Ok(all) => Ok(all),
        Err(_) => Err("the certificate is cut short or damaged"),
    }
}

/// Some Windows editors begin a file with this mark, which hides the first line of PEM.
fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn url_host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
        GeneralName::IPAddress(&[a, b, c, d]) => Some(Ipv4Addr::new(a, b, c, d).to_string()),
        GeneralName::IPAddress(bytes) => {
            Some(format!("[{}]", Ipv6Addr::from_octets(bytes.try_into().ok()?)))
        }
        _ => None,
    }
}
