//! The subcommands, and what several of them share.

pub(crate) mod announce;
pub(crate) mod browse;
mod lan;
mod stop;
