//! `musterlist latency`: the round trip to each location.

use std::process::ExitCode;

use anyhow::ensure;

use super::lan::log;
use super::progress::Progress;
use crate::connection::{ServiceArgs, explain};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object of milliseconds by location
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ServiceArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let service = args.connection.service()?;
    let mut locations = service.locations()?;
    let measurable = locations.iter().filter(|location| location.ping_url.is_some()).count();
    let mut progress = Progress::new();
    let mut done = 0;
    let mut failures = Vec::new();
    let latencies = service.measure(&locations, |location, outcome| {
        done += 1;
        progress.show(format_args!("measured {done} of {measurable} locations"));
        if let Err(error) = outcome {
            failures.push(format!("{} is left out: {}", location.id, explain(&error)));
        }
    });
    drop(progress);
    for failure in failures {
        log(format_args!("warning: {failure}"));
    }
    ensure!(
        measurable == 0 || !latencies.is_empty(),
        "no location answered, for the reasons above"
    );
    if measurable == 0 {
        log(
            "no location has a ping URL; add one: musterlist location add ID --ping-url wss://HOST/ws/",
        );
    }

    if args.json {
        terminal::print_json(&latencies)?;
    } else if !locations.is_empty() {
        locations.sort_by_key(|location| latencies.get(&location.id).copied().unwrap_or(u32::MAX));
        let rows = locations.into_iter().map(|location| {
            let round_trip = match (latencies.get(&location.id), location.ping_url) {
                (Some(ms), _) => format!("{ms} ms"),
                (None, Some(_)) => "no answer".to_owned(),
                (None, None) => "no ping URL".to_owned(),
            };
            vec![location.id, location.name, round_trip]
        });
        terminal::print(terminal::table(&["LOCATION", "NAME", "ROUND TRIP"], rows))?;
    }
    Ok(ExitCode::SUCCESS)
}
