//! The way of a write: token, allowance, a valid heartbeat, the app's rules, and then the store.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::sync::Arc;

use musterlist_api::{Heartbeat, HeartbeatAnswer, Meta};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::address;
use crate::directory::Grant;
use crate::fleet::{Check, Listing};
use crate::refusal::Refusal;
use crate::secret::TokenHash;
use crate::service::Service;

/// A sender with a good token and allowance left.
pub(crate) struct Writer {
    grant: Arc<Grant>,
    source: IpAddr,
}

impl Service {
    /// Runs before the body is read, so that a stranger costs little.
    pub(crate) async fn authorize(&self, token: &[u8], source: IpAddr) -> Result<Writer, Refusal> {
        self.until_loaded().await?;
        let hash = TokenHash::of(token);
        let find = || self.directory.load().grants.get(&hash).cloned();
        let grant = match find() {
            Some(grant) => grant,
            None => match self.guard.failed_login(source, self.clock.now()) {
                // Another node may have issued it a moment ago, or during an outage of ours.
                Refusal::UnknownToken => {
                    self.store.catch_up().await?;
                    find().ok_or(Refusal::UnknownToken)?
                }
                refusal => return Err(refusal),
            },
        };
        let rules = &grant.app.rules;
        if grant.revoked {
            return Err(Refusal::RevokedToken);
        }
        if rules.app.disabled {
            return Err(Refusal::DisabledApp);
        }
        if rules.app.open {
            let (sender, quota) = (address::sender(source), rules.writes_a_minute(source));
            grant.app.state.writes.take_own(sender, quota, self.clock.now()).granted()?;
        }
        Ok(Writer { grant, source })
    }

    pub(crate) async fn heartbeat(
        &self,
        writer: &Writer,
        body: &[u8],
    ) -> Result<HeartbeatAnswer, Refusal> {
        let (app, life) = (&writer.grant.app, self.settings.server_ttl);
        let (listing, former) = writer.admit(body)?;
        if let Some(former) = former {
            // Or a host at its cap would be refused for its own old row, and stop for good.
            Box::pin(self.delist(writer, &former.to_string())).await?;
        }
        let check = self.store.put(app, &listing, life).await?;
        Ok(listing.answer(&app.rules, check, life))
    }

    /// What a heartbeat would be told after its first round of probes. Nothing is stored.
    pub(crate) async fn check(
        &self,
        writer: &Writer,
        body: &[u8],
    ) -> Result<HeartbeatAnswer, Refusal> {
        self.guard.allow_check(writer.source, self.clock.now())?;
        let app = &writer.grant.app;
        let (listing, _) = writer.admit(body)?;
        app.state.fleet.read().room_for(&listing)?;
        let mode = app.rules.app.verification;
        let mut check = Check::new(mode, listing.row.ip);
        if check == Check::Pending {
            check = check.after_round(self.prober.probe_once(mode, listing.target()).await?);
        }
        Ok(listing.answer(&app.rules, check, self.settings.server_ttl))
    }

    pub(crate) async fn delist(&self, writer: &Writer, id: &str) -> Result<bool, Refusal> {
        self.store.remove(&writer.grant.app, id, writer.source).await
    }
}

impl Writer {
    /// The listing and, if its id shows that the host moved within its own /64, where it was.
    fn admit(&self, body: &[u8]) -> Result<(Listing, Option<SocketAddr>), Refusal> {
        let (rules, source) = (&self.grant.app.rules, self.source);
        let mut heartbeat = Heartbeat::parse(body)?;
        let id = heartbeat.server_id.as_deref().filter(|_| rules.app.open);
        let claimed = id.and_then(|id| id.parse::<SocketAddr>().ok());
        // Only the sender's own `ip:port` may be its id, and that is the default.
        heartbeat.server_id.take_if(|_| claimed.is_some());
        let former = claimed.filter(|old| {
            old.port() == heartbeat.port
                && old.ip() != source
                && address::sender(source).contains(&old.ip())
        });
        if let Some(location) = &self.grant.location {
            let meta = heartbeat.meta.take().unwrap_or_default();
            heartbeat.meta = Some(meta.with(Meta::LOCATION, location.as_str()));
        }
        let query_port = heartbeat.query_port.and_then(NonZeroU16::new);
        let row = heartbeat.into_row(source);
        rules.permit(&row.server_id, row.ip, source)?;
        Ok((Listing { row, source, query_port, digest: self.digest(body) }, former))
    }

    fn digest(&self, body: &[u8]) -> u64 {
        let source = match self.source {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let location = self.grant.location.as_deref().unwrap_or_default();
        let parts = [&source.octets(), location.as_bytes(), body];
        parts.into_iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
    }
}
