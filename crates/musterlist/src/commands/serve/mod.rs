//! `serve`: runs the list service until it is told to stop.

mod config_file;
mod demo;
mod flags;
mod runtime;

use std::process::ExitCode;

use anyhow::Context;
pub(crate) use flags::Args;
use musterlist_server::{Clock, Server, Settings};

use crate::paste::Paste;
use crate::terminal;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let args = config_file::apply(args)?;
    let throwaway = args.demo.then(tempfile::tempdir).transpose().context("no temporary folder")?;
    let settings = args.settings(throwaway.as_ref().map(tempfile::TempDir::path))?;
    runtime::run(args.log, async |stop| {
        let is_own_token = settings.admin_token.is_none();
        let server = Server::start(settings, Clock::new()).await?;
        tracing::info!(url = %server.url(), admin = %server.admin_url(), "listening");
        if args.demo {
            demo::start(&server, is_own_token).await?;
        } else if server.app_count() == 0 {
            let create = Paste::new(&["app", "create", "my-game", "--dev"])
                .service(&server.admin_url())
                .option("--data", args.data.as_ref().filter(|_| is_own_token));
            let with = if is_own_token { "" } else { ", with the same MUSTERLIST_ADMIN_TOKEN" };
            // Only a hint: the service runs on though nobody reads it.
            _ = terminal::print(format_args!(
                "There are no apps yet. Make the first in another terminal{with}:\n\n  {create}\n\n\
                 --dev lists servers on this machine and checks nothing; leave it out for a real game."
            ));
        }
        stop.await;
        tracing::info!("stopping");
        server.stop().await;
        Ok(ExitCode::SUCCESS)
    })
}

#[derive(clap::Args)]
pub(crate) struct BeaconArgs {
    /// Where to listen
    #[arg(long, env = "MUSTERLIST_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8081")]
    #[arg(value_parser = flags::listen_address)]
    listen: std::net::SocketAddr,
    /// A proxy in front, which may open any number of connections (repeatable)
    #[arg(long, env = "MUSTERLIST_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',')]
    #[arg(value_parser = flags::network)]
    trusted_proxy: Vec<ipnet::IpNet>,
}

/// `latency-beacon`: the service's WebSocket alone.
pub(crate) fn run_beacon(args: BeaconArgs) -> anyhow::Result<ExitCode> {
    let mut settings = Settings::new(Default::default());
    (settings.listen, settings.trusted_proxies) = (args.listen, args.trusted_proxy);
    runtime::run(runtime::LogFormat::Text, async |stop| {
        let (address, beacon) = musterlist_server::serve_latency_beacon(&settings)?;
        tracing::info!(url = %format_args!("ws://{address}/ws/"), "listening");
        tokio::spawn(beacon);
        stop.await;
        Ok(ExitCode::SUCCESS)
    })
}
