//! The player's side: the LAN and the list as one set of rows.

#[cfg(feature = "list")]
mod fetcher;
mod rows;
#[cfg(feature = "list")]
mod source;

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use musterlist_api::Query;
use musterlist_lan as lan;
use musterlist_lan::socket::LanBrowser;

use crate::Error;
#[cfg(feature = "list")]
use crate::driver::Driver;
#[cfg(feature = "list")]
use fetcher::Fetcher;
use rows::MergedRows;
pub use rows::Server;
#[cfg(feature = "list")]
pub use source::ListSource;

/// Where a [`Browser`] looks, and for what.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BrowserConfig {
    /// How to look on the local network, or `None` not to.
    pub lan: Option<lan::BrowserConfig>,
    /// Which service's list to read, or `None` for no list.
    #[cfg(feature = "list")]
    pub list: Option<ListSource>,
    /// The filters and the order, for both.
    pub query: Query,
    /// The keys on file, for [`Server::known_host`].
    pub known_hosts: lan::KnownHosts,
}

impl BrowserConfig {
    /// A config that looks nowhere until it is given the LAN, a list or both.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks on the LAN for this game; see [`game_id`](crate::game_id).
    #[must_use]
    pub fn lan(self, game: u32) -> Self {
        Self { lan: Some(lan::BrowserConfig::for_game(game)), ..self }
    }

    /// Asks `service` for the servers of the app whose public id is `app`.
    #[cfg(feature = "list")]
    #[must_use]
    pub fn list(self, service: &crate::Service, app: &str) -> Self {
        Self { list: Some(ListSource::new(service, app)), ..self }
    }

    /// Looks for the one server of `app` that has this join code. It is then the only row, and the
    /// LAN only adds to its addresses. While there is no such server, the status's `stale` has the
    /// code [`NotFound`](crate::ReasonCode::NotFound).
    #[cfg(feature = "list")]
    #[must_use]
    pub fn code(self, service: &crate::Service, app: &str, code: crate::JoinCode) -> Self {
        Self {
            list: Some(ListSource { code: Some(code), ..ListSource::new(service, app) }),
            ..self
        }
    }

    /// Sets the first query.
    #[must_use]
    pub fn query(self, query: Query) -> Self {
        Self { query, ..self }
    }
}

/// How a [`Browser`] fares with the service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListStatus {
    /// Whether the opening, a new query or a refresh still awaits its outcome. Rows can come
    /// before that, while the latencies that will order them are being measured, or while the
    /// service is first asked for the player's own address, which orders theirs.
    pub loading: bool,
    /// Why the last attempt failed. The listed rows are then old ones, and an empty list says
    /// nothing about the servers. The browser tries again by itself.
    pub stale: Option<Error>,
    /// How many listed servers match, on all pages together.
    pub total: u32,
    /// While every page is being fetched: how many rows have come, and how many are expected.
    pub progress: Option<(usize, usize)>,
    /// The parameters that the service could not use.
    pub ignored: Vec<String>,
    /// The round trips in use, in milliseconds for each location.
    pub latencies: BTreeMap<String, u32>,
}

/// Keeps a list of servers current.
///
/// If the query sorts or filters by latency and brings no measurements, the browser makes them.
///
/// Dropping it cancels its requests and joins its threads, but waits for no name lookup; see
/// [`shutdown`](Self::shutdown).
#[derive(Debug)]
pub struct Browser {
    lan: Option<LanBrowser>,
    #[cfg(feature = "list")]
    fetcher: Option<Driver<Fetcher>>,
    rows: MergedRows,
    status: ListStatus,
    stale_seconds: Option<u32>,
    /// Whether the fetcher has been told to find out the player's own address.
    #[cfg(feature = "list")]
    wants_own_ip: bool,
    changed: bool,
}

impl Browser {
    /// Starts looking. It fails only if this machine refuses a socket or a thread.
    pub fn open(config: BrowserConfig) -> Result<Self, Error> {
        let lan = config.lan.map(LanBrowser::open).transpose();
        #[cfg(feature = "list")]
        let (loading, has_code) =
            (config.list.is_some(), config.list.as_ref().is_some_and(|list| list.code.is_some()));
        #[cfg(not(feature = "list"))]
        let (loading, has_code) = (false, false);
        Ok(Self {
            lan: lan.map_err(|error| Error::system("listen for beacons", error))?,
            #[cfg(feature = "list")]
            fetcher: config.list.map(|list| list.start(config.query.clone())).transpose()?,
            rows: MergedRows::new(config.query, config.known_hosts, !has_code),
            status: ListStatus { loading, ..ListStatus::default() },
            stale_seconds: None,
            #[cfg(feature = "list")]
            wants_own_ip: false,
            changed: loading,
        })
    }

    /// Takes in what has arrived, and tells whether [`servers`](Self::servers),
    /// [`status`](Self::status) or [`stale_seconds`](Self::stale_seconds) may differ from before.
    /// Call it once a frame.
    pub fn poll(&mut self) -> bool {
        let lan_changed = self.lan.as_mut().is_some_and(|lan| !lan.poll().is_empty());
        let list_changed = self.take_listed();
        if lan_changed || list_changed {
            self.join_lan();
        }
        std::mem::take(&mut self.changed)
    }

    /// For a program with no frames: sleeps until the LAN needs a `poll` or, with no LAN, until the
    /// list has news, and for `limit` at most.
    pub fn wait(&self, limit: Duration) {
        if let Some(lan) = &self.lan {
            return lan.wait(limit);
        }
        #[cfg(feature = "list")]
        if let Some(fetcher) = &self.fetcher {
            return fetcher.wait(limit);
        }
        thread::sleep(limit);
    }

    /// The rows, in the query's order. Those from the LAN come on top of the first page's limit.
    pub fn servers(&self) -> &[Server] {
        self.rows.shown()
    }

    /// How the list from the service stands.
    pub fn status(&self) -> &ListStatus {
        &self.status
    }

    /// How many seconds out of date the listed rows may have been when they were fetched, or `None`
    /// if they were current. A cluster node that has lost touch with its store answers from its
    /// last copy, and says so. Of several pages the oldest counts, and the next current answer
    /// clears it.
    ///
    /// A fetch that fails is another matter, which [`ListStatus::stale`] reports.
    pub fn stale_seconds(&self) -> Option<u32> {
        self.stale_seconds
    }

    /// The browser on the LAN, which tells where it looks.
    pub fn lan(&self) -> Option<&LanBrowser> {
        self.lan.as_ref()
    }

    /// Changes the filters, the order or the page. The rows at hand follow at once, and the service
    /// is asked for the rest. The same query again costs nothing.
    pub fn set_query(&mut self, query: Query) {
        if query != *self.rows.query() {
            #[cfg(feature = "list")]
            self.ask_service(|fetcher| fetcher.set_query(query.clone()));
            self.rows.set_query(query, &self.status.latencies);
            self.join_lan();
        }
    }

    /// Looks again now. The rows stay meanwhile.
    pub fn refresh(&mut self) {
        if let Some(lan) = &mut self.lan {
            lan.refresh();
        }
        #[cfg(feature = "list")]
        self.ask_service(Fetcher::refresh);
    }

    /// Stops looking, and joins every thread of this browser within `limit`. Requests are cancelled
    /// at once, so the time is only for a name lookup, which cannot be. The one possible error is
    /// [`Error::StillRunning`].
    pub fn shutdown(mut self, limit: Duration) -> Result<(), Error> {
        self.stop_fetching(limit)
    }

    #[cfg_attr(not(feature = "list"), expect(unused_variables))]
    fn stop_fetching(&mut self, limit: Duration) -> Result<(), Error> {
        #[cfg(feature = "list")]
        if let Some(fetcher) = &mut self.fetcher {
            return fetcher.stop(limit, |_| ());
        }
        Ok(())
    }

    fn join_lan(&mut self) {
        self.rows.set_lan(self.lan.iter().flat_map(LanBrowser::servers), &self.status.latencies);
        self.changed = true;
        #[cfg(feature = "list")]
        if !self.wants_own_ip && self.rows.needs_own_ip() {
            self.wants_own_ip = true;
            self.ask_service(Fetcher::want_own_ip);
        }
    }

    #[cfg(feature = "list")]
    fn ask_service(&mut self, ask: impl FnOnce(&mut Fetcher)) {
        if let Some(fetcher) = &self.fetcher {
            fetcher.update(ask);
            self.status.loading = true;
            self.changed = true;
        }
    }

    /// Takes what the fetcher has to tell, and says whether the rows must be joined anew.
    fn take_listed(&mut self) -> bool {
        // A fetcher joins all that has changed into one update.
        #[cfg(feature = "list")]
        if let Some(update) = self.fetcher.as_ref().and_then(|fetcher| fetcher.poll_events().pop())
        {
            self.changed |= update.status != self.status;
            self.status = update.status;
            let has_moved = self.rows.set_own_ip(update.own_ip);
            if let Some(listed) = update.listed {
                self.rows.set_listed(listed.servers);
                self.stale_seconds = listed.stale_seconds;
                return true;
            }
            return has_moved;
        }
        false
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // A thread that is left ends by itself, and there is nobody to tell.
        let _ = self.stop_fetching(Duration::ZERO);
    }
}
