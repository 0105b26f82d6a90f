//! The benchmark's command; `scripts/bench` builds and runs it.

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    musterlist_bench::parts::run(clap::Parser::parse())
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the benchmark reads /proc, so it needs Linux")
}
