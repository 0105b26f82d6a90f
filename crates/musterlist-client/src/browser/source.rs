//! Which list a browser reads, and the I/O that its [`Fetcher`] asks for.

use std::time::Duration;

use super::fetcher::{Answer, FetchSettings, Fetcher, LocationStep, Request};
use super::rows;
use crate::driver::{CancelToken, Driver, Perform, random_seed};
use crate::{Error, JoinCode, Query, Service};

/// Which list a [`Browser`](crate::Browser) reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListSource {
    /// The service.
    pub service: Service,
    /// The app's public id.
    pub app: String,
    /// How often to fetch unasked: every 15 s by default. `Duration::MAX` is never.
    pub refresh_every: Duration,
    /// Whether to fetch every match, instead of the query's page. A list of over 256 MiB or a
    /// million rows is an error.
    pub all: bool,
    /// Fetch only the server with this join code, in place of the list.
    pub code: Option<JoinCode>,
}

impl ListSource {
    /// The list of `app` on `service`, fetched a page at a time and every 15 s.
    pub fn new(service: &Service, app: &str) -> Self {
        Self {
            service: service.clone(),
            app: app.to_owned(),
            refresh_every: Duration::from_secs(15),
            all: false,
            code: None,
        }
    }

    /// Starts to fetch the matches of `query`.
    pub(super) fn start(self, query: Query) -> Result<Driver<Fetcher>, Error> {
        let url = self.service.url().to_owned();
        let settings = FetchSettings {
            url,
            refresh_every: self.refresh_every,
            all: self.all,
            code: self.code,
        };
        Driver::start(Fetcher::new(settings, query, random_seed()), self)
    }
}

impl Perform<Fetcher> for ListSource {
    fn perform(
        &self,
        request: Request,
        token: &CancelToken,
        report: &dyn Fn(LocationStep),
    ) -> Result<Answer, Error> {
        let service = self.service.cancelled_by(token);
        match request {
            Request::Page(query) => {
                let (page, bytes) = service.page_with_size(&self.app, &query)?;
                Ok(Answer::Page { page, bytes })
            }
            Request::Code(code) => Ok(Answer::Found(Box::new(service.look_up(&self.app, code)?))),
            Request::WhoAmI => service.whoami().map(Answer::OwnIp),
            Request::Sort(mut servers, query) => {
                rows::sort(&mut servers, &query);
                Ok(Answer::Sorted(servers))
            }
            Request::Measure => {
                service.measure_in_steps(&service.locations()?, |location, step| {
                    report(LocationStep { location: location.id.clone(), step });
                });
                Ok(Answer::Measured)
            }
        }
    }
}
