//! The subcommands, and what several of them share.

pub(crate) mod admin;
pub(crate) mod announce;
pub(crate) mod browse;
pub(crate) mod doctor;
mod filters;
pub(crate) mod join;
pub(crate) mod known_hosts;
mod lan;
pub(crate) mod latency;
mod progress;
pub(crate) mod serve;
mod stop;
