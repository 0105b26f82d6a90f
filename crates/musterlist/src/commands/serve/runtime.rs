//! What a long-running service needs from its process: a log, a runtime and the signal to stop.

use std::io;
use std::pin::Pin;
use std::sync::mpsc;
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};

/// Lines beyond these are dropped.
const WAITING_LINES: usize = 512;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

type Stop = Pin<Box<dyn Future<Output = ()>>>;

/// Runs `service`, handing it a future that ends when the process is asked to stop, and the count
/// of the log's dropped lines.
pub(super) fn run<T>(
    format: LogFormat,
    service: impl AsyncFnOnce(Stop, ErrorCounter) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // A thread of its own writes the log, so a reader that has stalled holds up no request.
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(io::stderr());
    let dropped_lines = writer.error_counter();
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    // A log that cannot be written, as on a full disk, must not stop the service.
    let log = log.log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(async { service(stop_signal()?, dropped_lines).await });
    runtime.shutdown_background();
    flush(guard);
    result
}

/// Gives the log's thread a moment to finish. If that thread is stuck the guard prints a complaint,
/// maybe to the same full pipe, so it is dropped on a thread that the process does not wait for.
fn flush(guard: WorkerGuard) {
    let (done, flushed) = mpsc::channel();
    std::thread::spawn(move || {
        drop(guard);
        _ = done.send(());
    });
    _ = flushed.recv_timeout(FLUSH_TIMEOUT);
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
