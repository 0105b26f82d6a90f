//! Keeps one server announced, for as long as its source says that it is there.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use musterlist_api::VerificationMode;
use musterlist_client::lan::beacon::{MAX_TEXT, shorten};
use musterlist_client::lan::{ServerInfo, Version};
use musterlist_client::{Description, Error, Host, HostEvent, Listing, ListingState, ReasonCode};

use super::plan::{NO_ECHO_PORT, Plan};
use super::source::{Reader, Reading, Source};
use crate::commands::lan;
use crate::connection::explain;

const TICK: Duration = Duration::from_millis(100);
const FILE_GAP: Duration = Duration::from_millis(500);
const QUERY_GAP: Duration = Duration::from_secs(2);
/// A game may miss a few queries, as while it changes its map, and stay listed.
const GAME_TIMEOUT: Duration = Duration::from_secs(10);
const DELIST_LIMIT: Duration = Duration::from_secs(4);

/// Runs until `is_stopping`, or until the server can be announced nowhere.
pub(super) fn run(plan: &Plan, is_stopping: &dyn Fn() -> bool) -> anyhow::Result<()> {
    let mut runner = Runner {
        plan,
        host: None,
        last_answer: None,
        failure_warning: None,
        reading_warning: None,
        routes: BTreeSet::new(),
        was_accepted: false,
    };
    let outcome = runner.run(is_stopping);
    runner.withdraw();
    outcome
}

/// Reads on a thread of its own, so that a slow source holds up nothing else.
fn follow(source: &Source) -> anyhow::Result<Receiver<anyhow::Result<Reading>>> {
    let (sender, readings) = mpsc::sync_channel(1);
    let gap = if matches!(source, Source::File(_)) { FILE_GAP } else { QUERY_GAP };
    let mut reader = Reader::new(source);
    thread::Builder::new().spawn(move || {
        while sender.send(reader.read()).is_ok() {
            thread::sleep(gap);
        }
    })?;
    Ok(readings)
}

struct Runner<'a> {
    plan: &'a Plan,
    host: Option<Host>,
    /// When the game last answered, if it is being asked.
    last_answer: Option<Instant>,
    /// The last warning about a reading that failed, kept so that it is not repeated.
    failure_warning: Option<String>,
    /// The last warning about a reading that succeeded, kept so that it is not repeated.
    reading_warning: Option<String>,
    routes: BTreeSet<String>,
    was_accepted: bool,
}

impl Runner<'_> {
    fn run(&mut self, is_stopping: &dyn Fn() -> bool) -> anyhow::Result<()> {
        let readings = self.plan.source.as_ref().map(follow).transpose()?;
        if readings.is_none() {
            self.announce(self.plan.describe(None)?)?;
        }
        while !is_stopping() {
            if let Some(reading) = readings.as_ref().and_then(|readings| readings.try_recv().ok()) {
                self.take(reading)?;
            }
            if self.last_answer.is_some_and(|last_answer| last_answer.elapsed() > GAME_TIMEOUT) {
                self.last_answer = None;
                self.plan.log(format!("the game has not answered for {GAME_TIMEOUT:?}"));
                self.withdraw();
            }
            self.poll()?;
            match &self.host {
                Some(host) => host.wait(TICK),
                None => thread::sleep(TICK),
            }
        }
        Ok(())
    }

    fn take(&mut self, reading: anyhow::Result<Reading>) -> anyhow::Result<()> {
        let is_file = matches!(self.plan.source, Some(Source::File(_)));
        if reading.is_ok() && !is_file {
            self.last_answer = Some(Instant::now());
        }
        let reading_warning =
            reading.as_ref().ok().and_then(|reading| self.plan.reading_warning(reading));
        if let Some(reading_warning) = reading_warning
            .filter(|reading_warning| self.reading_warning.as_ref() != Some(reading_warning))
        {
            self.plan.log(format!("warning: {reading_warning}"));
            self.reading_warning = Some(reading_warning);
        }
        let error = match reading.and_then(|reading| self.plan.describe(Some(&reading))) {
            Ok(server) => {
                if self.failure_warning.take().is_some() {
                    self.plan.log(if is_file {
                        "the status file is good"
                    } else {
                        "the game answers"
                    });
                }
                return self.announce(server);
            }
            Err(error) => error,
        };
        let from_flags = self.plan.describe(None).ok().filter(|_| is_file && self.host.is_none());
        let warning = format!("{error:#}");
        if self.failure_warning.as_ref() != Some(&warning) {
            let meanwhile = match (&self.host, &from_flags) {
                (Some(_), _) => "keeping the last good state",
                (None, Some(_)) => "using the flags until it is good",
                (None, None) => "waiting",
            };
            self.plan.log(format!("warning: {warning} ({meanwhile})"));
            self.failure_warning = Some(warning);
        }
        if let Some(server) = from_flags {
            self.announce(server)?;
        }
        Ok(())
    }

    fn announce(&mut self, server: Description) -> anyhow::Result<()> {
        if self.plan.config.lan.is_some() {
            self.warn_of_what_a_beacon_loses(&server);
        }
        if let Some(host) = &mut self.host {
            return Ok(host.update(|old| *old = server)?);
        }
        let host = Host::start(server, self.plan.config.clone()).map_err(|error| {
            match (error, &self.plan.config.lan) {
                (Error::System { cause, .. }, Some(beacon)) => {
                    anyhow!("{}: {cause}", lan::port_problem(beacon.network.port))
                }
                (error, _) => error.into(),
            }
        })?;
        if let Some(info) = host.lan().map(|announcer| announcer.info()) {
            let ServerInfo { name, game, port, .. } = info;
            self.plan
                .log(format!("announcing \"{name}\" on the LAN: game {game:#010x}, port {port}"));
        }
        if let Some(list) = &self.plan.config.list {
            self.plan.log(format!(
                "reporting \"{}\" to {}",
                host.server().name,
                list.service.url()
            ));
        }
        self.host = Some(host);
        Ok(())
    }

    fn warn_of_what_a_beacon_loses(&self, server: &Description) {
        let old = self.host.as_ref().map(Host::server);
        let name = shorten(&server.name);
        if name != server.name && old.is_none_or(|old| shorten(&old.name) != name) {
            self.plan.log(format!(
                "warning: a beacon holds {MAX_TEXT} bytes of the name, so it is shortened to \"{name}\""
            ));
        }
        if let Some(version) = &server.version
            && Version::parse(0, version).is_none()
            && old.is_none_or(|old| old.version != server.version)
        {
            self.plan.log(format!(
                "warning: a beacon's version is two numbers up to 65535, so \"{version}\" goes out as 0.0"
            ));
        }
    }

    fn poll(&mut self) -> anyhow::Result<()> {
        let Some(host) = &mut self.host else { return Ok(()) };
        let events = host.poll();
        let routes = host.lan().into_iter().flat_map(|announcer| announcer.routes());
        let routes: BTreeSet<String> = routes.map(lan::describe).collect();
        for route in routes.difference(&self.routes) {
            self.plan.log(format!("beacons go to {route}"));
        }
        self.routes = routes;
        for event in events {
            match event {
                // With no label in front, so that one pattern bans for every form of the command.
                HostEvent::Lan(event) => lan::log(event),
                HostEvent::Listing(listing) => self.report(listing)?,
                warning => self.plan.log(format!("warning: {warning}")),
            }
        }
        Ok(())
    }

    /// A refusal from the start is a mistake in the settings. One that comes later may be lifted.
    fn report(&mut self, mut listing: Listing) -> anyhow::Result<()> {
        let is_first_answer = !self.was_accepted;
        self.was_accepted |= listing.server_id.is_some();
        listing.reason = listing.error.as_ref().map(explain);
        // An id that is still held at this host's last address is free once that entry expires.
        let will_pass =
            listing.error.as_ref().map(Error::reason_code) == Some(ReasonCode::NotOwner);
        let is_permanent =
            listing.state == ListingState::Refused && !self.was_accepted && !will_pass;
        if is_permanent && self.plan.config.lan.is_none() {
            bail!("the service refuses the server: {}", listing.reason.unwrap_or_default());
        }
        let needs_echo = listing.verification == Some(VerificationMode::UdpEcho);
        if listing.state == ListingState::Unverified && needs_echo && self.plan.lacks_echo_port() {
            listing.reason = Some(NO_ECHO_PORT.to_owned());
        }
        if is_first_answer
            && needs_echo
            && !self.plan.lacks_echo_port()
            && let Some(server) = self.host.as_ref().map(Host::server)
            && let Some(port) = server.query_port.or(server.port.checked_add(1))
        {
            self.plan.log(format!(
                "the echo takes UDP port {port}; if the game needs it, give --query-port"
            ));
        }
        self.plan.log(listing);
        Ok(())
    }

    fn withdraw(&mut self) {
        let Some(host) = self.host.take() else { return };
        let had_entry = host.listing().server_id.is_some();
        match host.shutdown(DELIST_LIMIT) {
            Ok(()) if had_entry => self.plan.log("delisted"),
            Ok(()) => {}
            Err(error) => self.plan.log(format!("warning: {error}; any entry is left to expire")),
        }
    }
}
