//! Where a game in a browser connects.

use std::net::Ipv6Addr;

use crate::{Invalid, text};

const LONGEST: usize = 200;

/// The parts of a heartbeat's `url` that say where it leads.
///
/// Only the plainest form is taken, with no user name, backslash or escape in the host. So a
/// browser cannot read another host from it than the one that was probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebSocketUrl<'a> {
    /// Whether it is `wss://`.
    pub uses_tls: bool,
    /// A DNS name, or an address with no brackets.
    pub host: &'a str,
    /// The port that it names, or else its scheme's.
    pub port: u16,
}

impl<'a> WebSocketUrl<'a> {
    /// Reads `url`, or says which rule it breaks.
    pub fn parse(url: &'a str) -> Result<Self, Invalid> {
        let is_plain = text::is_word(url, b"-._~:/?[]@!$&()*+,;=%", LONGEST);
        Self::split(url).filter(|_| is_plain).ok_or_else(|| {
            let rule = "must be a ws:// or wss:// URL of at most 200 characters, with no user \
                        name or fragment, as in wss://play.example.com/game";
            Invalid::new("url", rule)
        })
    }

    fn split(url: &'a str) -> Option<Self> {
        let (uses_tls, rest) = match url.split_once("://")? {
            ("ws", rest) => (false, rest),
            ("wss", rest) => (true, rest),
            _ => return None,
        };
        let authority = rest.split(['/', '?']).next()?;
        let (host, port) = match authority.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(ip, _)| ip.parse::<Ipv6Addr>().is_ok()),
            None => Some(authority.split_at(authority.find(':').unwrap_or(authority.len())))
                .filter(|(name, _)| text::is_word(name, b"-._", LONGEST)),
        }?;
        let port = match port {
            "" if uses_tls => 443,
            "" => 80,
            _ => port.strip_prefix(':').filter(|digits| !digits.starts_with('+'))?.parse().ok()?,
        };
        (port != 0).then_some(Self { uses_tls, host, port })
    }
}
