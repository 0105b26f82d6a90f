//! The subcommands, and what several of them share.

pub(crate) mod admin;
pub(crate) mod announce;
pub(crate) mod browse;
mod lan;
pub(crate) mod serve;
mod stop;
