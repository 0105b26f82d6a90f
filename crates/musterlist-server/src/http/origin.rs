//! The URL under which the service is reached, for the commands and snippets that it prints.

use std::net::{Ipv4Addr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{header, request::Parts};

use super::Caller;
use crate::settings::Settings;

pub(crate) struct Origin {
    /// Where the public listener is bound.
    pub(crate) address: SocketAddr,
    stated: Option<String>,
    admin_is_apart: bool,
}

impl Origin {
    pub(crate) fn new(settings: &Settings, address: SocketAddr) -> Self {
        let stated = settings.public_url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
        Self { address, stated, admin_is_apart: settings.admin_listen.is_some() }
    }

    /// The public URL, as far as it is known without a request.
    pub(crate) fn url(&self) -> String {
        self.stated.clone().unwrap_or_else(|| local_url(self.address))
    }

    pub(crate) fn admin_url(&self, admin_address: SocketAddr) -> String {
        local_url(admin_address)
    }

    /// The public URL from where the operator who sent `request` stands.
    pub(super) fn url_for(&self, request: &Parts, caller: &Caller) -> String {
        let named = || request.headers.get(header::HOST)?.as_bytes().try_into().ok();
        let host: Option<Authority> = request.uri.authority().cloned().or_else(named);
        let Some(host) = host.filter(|_| self.stated.is_none()) else { return self.url() };
        if !self.admin_is_apart {
            let scheme =
                request.headers.get("x-forwarded-proto").filter(|_| caller.connection.is_proxy);
            let scheme =
                if scheme.is_some_and(|scheme| scheme == "https") { "https" } else { "http" };
            format!("{scheme}://{host}")
        } else if self.address.ip().is_unspecified() {
            format!("http://{}:{}", host.host(), self.address.port())
        } else {
            self.url()
        }
    }
}

fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}
