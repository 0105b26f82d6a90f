//! The conversations with an ACME authority. Each is tried once, and none decides when.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use instant_acme::{
    Account, AccountBuilder, AuthorizationStatus, CertificateIdentifier, ChallengeStatus,
    ChallengeType, Error, Identifier, Key, KeyAuthorization, NewAccount, NewOrder, Order,
    OrderStatus, RetryPolicy,
};
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;

use super::transport::Transport;
use crate::tls::certificate::Certificate;
use crate::tls::provider::provider;
use crate::tls::resolver::CertificateResolver;

/// How an order is watched while the authority validates, and again while it signs.
const POLLING: RetryPolicy = RetryPolicy::new()
    .initial_delay(Duration::from_millis(500))
    .backoff(1.5)
    .timeout(Duration::from_secs(5 * 60));
/// The authority's own words are logged, up to this many characters.
const MAX_CAUSE_LENGTH: usize = 1000;

pub(super) struct Authority {
    pub(super) transport: Transport,
    pub(super) directory: String,
    pub(super) domain: String,
    /// A `mailto:` URL for the account.
    pub(super) contact: Option<String>,
}

/// Why a conversation failed.
pub(super) struct Failure {
    pub(super) cause: String,
    /// The seconds that the authority asked us to wait.
    pub(super) retry_after: Option<u64>,
}

/// When the authority wants a certificate renewed.
pub(super) struct RenewalWindow {
    pub(super) dates: Range<u64>,
    /// The seconds after which it wants to be asked again.
    pub(super) retry_after: u64,
}

/// A new certificate, and the text to store for it.
pub(super) struct Issued {
    pub(super) certificate: Certificate,
    pub(super) pem: String,
}

impl Authority {
    /// Makes an account, and returns its key too.
    pub(super) async fn register(&self) -> Result<(Account, PrivatePkcs8KeyDer<'static>), Failure> {
        let contact = self.contact.as_deref();
        let new = NewAccount {
            contact: contact.as_slice(),
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let created = self.account_builder().create(&new, self.directory.clone(), None).await;
        let (account, credentials) = created.map_err(|error| self.failure(error))?;
        Ok((account, credentials.private_key().clone_key()))
    }

    /// Finds the account that has `key`. An authority that does not know the key registers it.
    pub(super) async fn sign_in(&self, key: &PrivatePkcs8KeyDer<'_>) -> Result<Account, Failure> {
        let signer = Key::from_pkcs8_der(key.clone_key()).map_err(|error| self.failure(error))?;
        let key = (signer, key.clone_key().into());
        let found = self.account_builder().create_from_key(key, self.directory.clone()).await;
        let (account, _) = found.map_err(|error| self.failure(error))?;
        // The call above cannot carry a contact. A certificate matters more than the address, so
        // a refusal here stops nothing, unless it asks us to wait.
        if let Some(contact) = &self.contact
            && let Err(error) = account.update_contacts(&[contact]).await
        {
            let failure = self.failure(error);
            if failure.retry_after.is_some() {
                return Err(failure);
            }
            tracing::warn!(cause = failure.cause, "cannot set the account's contact");
        }
        Ok(account)
    }

    /// There is no window if the authority has no ARI, or the certificate has no identifier.
    pub(super) async fn renewal_window(
        &self,
        certificate: &Certificate,
    ) -> Result<Option<RenewalWindow>, Failure> {
        let Some(identifier) = identifier(certificate) else { return Ok(None) };
        match self.fetch_window(&identifier).await {
            Ok(window) => Ok(Some(window)),
            Err(Error::Unsupported(_)) => Ok(None),
            Err(error) => Err(self.failure(error)),
        }
    }

    async fn fetch_window(
        &self,
        identifier: &CertificateIdentifier<'_>,
    ) -> Result<RenewalWindow, Error> {
        // The request is public and unsigned, but instant-acme makes it through an account. One
        // that is never registered will do, and saves signing in several times a day.
        let (_, key) = Key::generate_pkcs8()?;
        let anonymous =
            self.account_builder().from_parts(String::new(), key, self.directory.clone()).await?;
        let (info, retry_after) = anonymous.renewal_info(identifier).await?;
        let start = info.suggested_window.start.unix_timestamp().try_into().unwrap_or(0);
        let end = info.suggested_window.end.unix_timestamp().try_into().unwrap_or(0);
        Ok(RenewalWindow { dates: start..end, retry_after: retry_after.as_secs() })
    }

    /// Orders a certificate in place of the one that `resolver` has, if it has one.
    pub(super) async fn order(
        &self,
        account: &Account,
        resolver: &CertificateResolver,
    ) -> Result<Issued, Failure> {
        let issued = self.run_order(account, resolver).await;
        resolver.set_challenge(None);
        issued.map_err(|error| self.failure(error))
    }

    async fn run_order(
        &self,
        account: &Account,
        resolver: &CertificateResolver,
    ) -> Result<Issued, Error> {
        let replaced = resolver.certificate().and_then(|certificate| identifier(&certificate));
        let mut order = self.place_order(account, replaced).await?;
        self.answer_challenge(&mut order, resolver).await?;
        if order.poll_ready(&POLLING).await? != OrderStatus::Ready {
            return Err(validation_error(&mut order).await);
        }
        let key = order.finalize().await?;
        let chain = order.poll_certificate(&POLLING).await?;

        let certificate = Certificate::parse(chain.as_bytes(), key.as_bytes()).map_err(other)?;
        if !certificate.hosts.iter().any(|host| host.eq_ignore_ascii_case(&self.domain)) {
            return Err(other("the authority sent a certificate for another name"));
        }
        Ok(Issued { certificate, pem: format!("{key}\n{chain}") })
    }

    async fn place_order(
        &self,
        account: &Account,
        replaced: Option<CertificateIdentifier<'_>>,
    ) -> Result<Order, Error> {
        let names = [Identifier::Dns(self.domain.clone())];
        if let Some(replaced) = replaced {
            match account.new_order(&NewOrder::new(&names).replaces(replaced)).await {
                Ok(order) => return Ok(order),
                Err(error) if is_rate_limit(&error) || self.transport.retry_after().is_some() => {
                    return Err(error);
                }
                // The authority may have no ARI, or may hold that the certificate is another
                // account's or was replaced already. None of that may stop a renewal for good.
                Err(_) => {}
            }
        }
        account.new_order(&NewOrder::new(&names)).await
    }

    /// Puts the proof in place, and tells the authority once that it can look.
    async fn answer_challenge(
        &self,
        order: &mut Order,
        resolver: &CertificateResolver,
    ) -> Result<(), Error> {
        // An order for one name has one authorization, which an earlier order may have passed.
        let mut authorizations = order.authorizations();
        let Some(mut authorization) = authorizations.next().await.transpose()? else {
            return Ok(());
        };
        if authorization.status != AuthorizationStatus::Pending {
            return Ok(());
        }
        let Some(mut challenge) = authorization.challenge(ChallengeType::TlsAlpn01) else {
            return Err(other("the authority offers no tls-alpn-01 challenge"));
        };
        let proof = challenge_certificate(&self.domain, &challenge.key_authorization())?;
        resolver.set_challenge(Some(proof));
        if challenge.status == ChallengeStatus::Pending {
            challenge.set_ready().await?;
        }
        Ok(())
    }

    fn account_builder(&self) -> AccountBuilder {
        Account::builder_with_http(Box::new(self.transport.clone()))
    }

    fn failure(&self, error: Error) -> Failure {
        let retry_after = match error {
            // While we polled, the authority asked for a wait that went beyond our timeout.
            Error::Timeout(Some(at)) => {
                Some(at.saturating_duration_since(std::time::Instant::now()).as_secs())
            }
            _ => self.transport.retry_after(),
        };
        // The HTTP client's errors say little by themselves: the reason is among their sources.
        let mut cause = error.to_string();
        let mut source = std::error::Error::source(&error);
        while let Some(inner) = source {
            _ = write!(cause, ": {inner}");
            source = inner.source();
        }
        Failure { cause: cause.chars().take(MAX_CAUSE_LENGTH).collect(), retry_after }
    }
}

/// The name of a certificate in ARI, which needs an extension that a private authority may omit.
fn identifier(certificate: &Certificate) -> Option<CertificateIdentifier<'static>> {
    let leaf = certificate.key.end_entity_cert().ok()?;
    CertificateIdentifier::try_from(leaf).ok().map(CertificateIdentifier::into_owned)
}

/// The self-signed certificate that proves control of `domain` (RFC 8737).
fn challenge_certificate(domain: &str, proof: &KeyAuthorization) -> Result<CertifiedKey, Error> {
    let mut params = CertificateParams::new([domain.to_owned()]).map_err(other)?;
    params.custom_extensions = vec![CustomExtension::new_acme_identifier(proof.digest().as_ref())];
    let key = KeyPair::generate().map_err(other)?;
    let certificate = params.self_signed(&key).map_err(other)?;
    // `CertifiedKey::from_der` would refuse this certificate for its critical extension.
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let key = provider().key_provider.load_private_key(key.into()).map_err(other)?;
    Ok(CertifiedKey::new(vec![certificate.der().clone()], key))
}

/// Why an order is invalid, when only its challenge says so.
async fn validation_error(order: &mut Order) -> Error {
    if let Some(Ok(mut authorization)) = order.authorizations().next().await
        && let Ok(state) = authorization.refresh().await
        && let Some(problem) = state.challenges.iter().find_map(|challenge| challenge.error.clone())
    {
        return Error::Api(problem);
    }
    other("the authority refused the order and gave no reason")
}

fn is_rate_limit(error: &Error) -> bool {
    let Error::Api(problem) = error else { return false };
    problem.r#type.as_deref() == Some("urn:ietf:params:acme:error:rateLimited")
}

fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Other(cause.into())
}
