//! The URL under which the service is reached, for the commands and snippets that it prints.

use std::net::{Ipv4Addr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{Uri, header, request::Parts};

use super::request::Caller;
use crate::settings::{Settings, is_loopback};
use crate::tls::Https;

pub(crate) struct Origin {
    /// Where the public listener is bound.
    pub(crate) address: SocketAddr,
    /// Its TLS.
    pub(crate) https: Option<Https>,
    stated: Option<String>,
    admin_is_apart: bool,
}

impl Origin {
    pub(crate) fn new(settings: &Settings, address: SocketAddr, https: Option<Https>) -> Self {
        let stated = settings.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
        Self { address, https, stated, admin_is_apart: settings.admin_listen.is_some() }
    }

    /// The public URL, as far as it is known without a request.
    pub(crate) fn url(&self) -> String {
        self.stated.clone().unwrap_or_else(|| self.url_of(self.address, self.https.as_ref()))
    }

    /// The TLS of an admin listener. On loopback it has none, so that commands need no flags.
    pub(crate) fn admin_https(&self, admin_address: SocketAddr) -> Option<&Https> {
        self.https.as_ref().filter(|_| !self.admin_is_apart || !is_loopback(admin_address))
    }

    pub(crate) fn admin_url(&self, admin_address: SocketAddr) -> String {
        self.url_of(admin_address, self.admin_https(admin_address))
    }

    /// The public URL from where the operator who sent `request` stands.
    pub(super) fn url_for(&self, request: &Parts, caller: &Caller) -> String {
        let named = || request.headers.get(header::HOST)?.as_bytes().try_into().ok();
        let host: Option<Authority> = request.uri.authority().cloned().or_else(named);
        let Some(host) = host.filter(|_| self.stated.is_none()) else { return self.url() };
        if !self.admin_is_apart {
            let forwarded =
                request.headers.get("x-forwarded-proto").filter(|_| caller.connection.is_proxy());
            let is_https = self.https.is_some() || forwarded.is_some_and(|to| to == "https");
            format!("{}://{host}", if is_https { "https" } else { "http" })
        } else if self.https.is_none() && self.address.ip().is_unspecified() {
            format!("http://{}:{}", host.host(), self.address.port())
        } else {
            self.url()
        }
    }

    fn url_of(&self, mut address: SocketAddr, https: Option<&Https>) -> String {
        let certified = https.and_then(|https| https.host(is_loopback(address)));
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        if https.is_none() {
            return format!("http://{address}");
        }
        let stated = || Some(self.stated.as_ref()?.parse::<Uri>().ok()?.host()?.to_owned());
        match (stated().or(certified), address.port()) {
            (Some(host), 443) => format!("https://{host}"),
            (Some(host), port) => format!("https://{host}:{port}"),
            (None, _) => format!("https://{address}"),
        }
    }
}
