//! What a long-running service needs from its process: a log, a runtime and the signal to stop.

use std::io;
use std::pin::Pin;

use tracing_appender::non_blocking::NonBlockingBuilder;

/// Lines beyond these are dropped.
const WAITING_LINES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

type Stop = Pin<Box<dyn Future<Output = ()>>>;

/// Runs `service`, handing it a future that ends when the process is asked to stop.
pub(super) fn run<T>(
    format: LogFormat,
    service: impl AsyncFnOnce(Stop) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // A thread of its own writes the log, so a reader that has stalled holds up no request. The
    // guard gives that thread a moment to finish when this function returns.
    let (writer, _guard) =
        NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    // A log that cannot be written, as on a full disk, must not stop the service.
    let log = log.log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(async { service(stop_signal()?).await });
    runtime.shutdown_background();
    result
}

#[cfg(unix)]
fn stop_signal() -> io::Result<Stop> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Renewal hooks and logrotate send SIGHUP by habit. Catching it once keeps it harmless for good.
    drop(signal(SignalKind::hangup())?);
    Ok(Box::pin(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }))
}

#[cfg(windows)]
fn stop_signal() -> io::Result<Stop> {
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    crate::commands::stop::on_console_events(move |event| _ = sender.send(event))?;
    Ok(Box::pin(async move { _ = events.recv().await }))
}
