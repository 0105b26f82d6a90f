//! A certificate that is ordered and renewed by ACME.
//!
//! [`schedule`] decides when, [`authority`] speaks the protocol over [`transport`], and [`storage`]
//! keeps what a restart needs. This file is the driver that joins them to the clock and the log.

mod authority;
mod schedule;
mod storage;
mod transport;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use authority::{Authority, Failure};
use instant_acme::{Account, LetsEncrypt};
use rustls::pki_types::{DnsName, PrivatePkcs8KeyDer};
use schedule::{Action, Schedule};
use storage::Storage;
use transport::Transport;

use super::resolver::CertificateResolver;
use crate::clock;
use crate::start_error::StartError;

/// Timers stop while the machine is suspended, so the date is read at least this often.
const LONGEST_SLEEP_SECONDS: u64 = 60;

/// What to order, and from whom. The fields are those of [`Tls::Acme`](super::Tls::Acme).
pub(super) struct AcmeSettings<'a> {
    pub(super) domain: &'a str,
    pub(super) contact: Option<&'a str>,
    pub(super) directory: Option<&'a str>,
    pub(super) ca_cert: Option<&'a Path>,
}

/// Keeps a resolver supplied with a current certificate.
pub(super) struct Renewer {
    authority: Authority,
    storage: Storage,
    schedule: Schedule,
    account_key: Option<PrivatePkcs8KeyDer<'static>>,
    resolver: Arc<CertificateResolver>,
}

impl Renewer {
    /// Puts the stored certificate to use now, if there is one. Nothing is sent yet.
    pub(super) fn new(
        settings: AcmeSettings<'_>,
        data: &Path,
        resolver: Arc<CertificateResolver>,
    ) -> Result<Self, StartError> {
        let domain = settings.domain;
        if DnsName::try_from(domain).is_err() {
            return Err(StartError::Tls(format!("--acme {domain:?} is not a DNS name")));
        }
        let directory = settings.directory.unwrap_or(LetsEncrypt::Production.url());
        if directory.parse::<hyper::Uri>().is_err() {
            return Err(StartError::Tls(format!("--acme-directory {directory:?} is not a URL")));
        }
        let authority = Authority {
            transport: Transport::new(settings.ca_cert)?,
            directory: directory.to_owned(),
            domain: domain.to_owned(),
            contact: settings.contact.map(|address| format!("mailto:{address}")),
        };

        let storage = Storage::open(data, directory, domain)?;
        let account_key = storage.read_account_key()?;
        let cooldown = storage.read_cooldown()?.unwrap_or_default();
        let certificate = storage.read_certificate()?;
        let validity = certificate.as_ref().map(|certificate| certificate.validity());
        let schedule = Schedule::new(clock::date(), validity, cooldown);
        if let Some(certificate) = certificate {
            resolver.set_certificate(certificate);
        }
        Ok(Self { authority, storage, schedule, account_key, resolver })
    }

    /// Never returns: every failure is logged, and leads to a later attempt.
    pub(super) async fn run(mut self) {
        self.explain_stored_wait();
        loop {
            match self.schedule.poll(clock::date()) {
                Action::FetchWindow => self.fetch_window().await,
                Action::Order => self.order().await,
                Action::Sleep(seconds) => {
                    let seconds = seconds.min(LONGEST_SLEEP_SECONDS);
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                }
            }
        }
    }

    /// Without this line, an operator who has mended DNS and restarted would see nothing happen.
    fn explain_stored_wait(&self) {
        if self.schedule.is_held_back(clock::date()) {
            tracing::warn!(
                next_attempt_in = self.next_attempt_in(),
                file = ?self.storage.cooldown_file(),
                "waiting after an earlier attempt to get a certificate; to try at once, delete \
                 this file and restart"
            );
        }
    }

    async fn fetch_window(&mut self) {
        let answer = match self.resolver.certificate() {
            Some(certificate) => self.authority.renewal_window(&certificate).await,
            None => Ok(None),
        };
        let now = clock::date();
        match answer {
            Ok(Some(window)) => {
                let random = rand::random();
                if self.schedule.window_received(now, window.dates, window.retry_after, random) {
                    let renewal_in = self.next_attempt_in();
                    tracing::info!(renewal_in, "the authority has said when to renew");
                }
            }
            Ok(None) => self.schedule.window_unavailable(now, None),
            Err(Failure { cause, retry_after }) => {
                self.schedule.window_unavailable(now, retry_after);
                let renewal_in = self.next_attempt_in();
                tracing::warn!(cause, renewal_in, "cannot ask the authority when to renew");
            }
        }
    }

    async fn order(&mut self) {
        let account = match self.account().await {
            Ok(account) => account,
            Err(Failure { cause, retry_after }) => {
                self.schedule.connect_failed(clock::date(), retry_after, rand::random());
                self.store_cooldown().await;
                tracing::error!(
                    cause,
                    next_attempt_in = self.next_attempt_in(),
                    "cannot get a certificate: cannot sign in to {}",
                    self.authority.directory
                );
                return;
            }
        };

        self.schedule.order_begun(clock::date());
        self.store_cooldown().await;
        tracing::info!(domain = self.authority.domain, "ordering a certificate");
        match self.authority.order(&account, &self.resolver).await {
            Ok(issued) => {
                self.storage.write_certificate(issued.pem).await;
                self.schedule.order_succeeded(clock::date(), issued.certificate.validity());
                self.store_cooldown().await;
                self.resolver.set_certificate(issued.certificate);
            }
            Err(Failure { cause, retry_after }) => {
                self.schedule.order_failed(clock::date(), retry_after, rand::random());
                self.store_cooldown().await;
                tracing::error!(
                    cause,
                    next_attempt_in = self.next_attempt_in(),
                    "cannot get a certificate: the order failed; the name {} must lead to this \
                     machine, and its TCP port 443 to this service",
                    self.authority.domain
                );
            }
        }
    }

    async fn account(&mut self) -> Result<Account, Failure> {
        if let Some(key) = &self.account_key {
            return self.authority.sign_in(key).await;
        }
        let (account, key) = self.authority.register().await?;
        self.storage.write_account_key(&key).await;
        self.account_key = Some(key);
        Ok(account)
    }

    async fn store_cooldown(&self) {
        self.storage.write_cooldown(self.schedule.cooldown()).await;
    }

    fn next_attempt_in(&self) -> String {
        let seconds = self.schedule.until_order(clock::date());
        humantime::format_duration(Duration::from_secs(seconds)).to_string()
    }
}
