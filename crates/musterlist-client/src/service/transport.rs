//! Runs ureq over our own connections, since its own cannot choose their source address.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use super::dial::{self, Dialer, Stream};

/// Longer than the 8 s for which a starting service may hold a heartbeat.
const TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Shorter than servers keep an idle connection, so that we do not write into one as it closes.
const LONGEST_IDLE: Duration = Duration::from_secs(4);

pub(super) fn agent(dialer: &Dialer) -> Agent {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_global(Some(TIMEOUT))
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .max_idle_age(LONGEST_IDLE)
        .user_agent(concat!("musterlist/", env!("CARGO_PKG_VERSION")))
        .build();
    Agent::with_parts(config, dialer.clone(), DefaultResolver::default())
}

impl Connector for Dialer {
    type Out = HttpConnection;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<HttpConnection>, ureq::Error> {
        let name = details.needs_tls().then(|| dial::host_of(details.uri).unwrap_or_default());
        let deadline = Instant::now() + CONNECT_TIMEOUT.min(*details.timeout.after);
        let stream = self.dial(&details.addrs, name, deadline)?;
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(HttpConnection { stream, buffers }))
    }
}

#[derive(Debug)]
pub(crate) struct HttpConnection {
    stream: Stream,
    buffers: LazyBuffers,
}

impl HttpConnection {
    fn set_deadline(&mut self, timeout: NextTimeout) {
        self.stream.tcp().deadline = Instant::now() + TIMEOUT.min(*timeout.after);
    }
}

impl Transport for HttpConnection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.set_deadline(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.set_deadline(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// An idle connection has nothing to read, not even its end.
    fn is_open(&mut self) -> bool {
        let socket = &self.stream.tcp().socket;
        socket.set_nonblocking(true).is_ok()
            && socket.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && socket.set_nonblocking(false).is_ok()
    }

    fn is_tls(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }
}
