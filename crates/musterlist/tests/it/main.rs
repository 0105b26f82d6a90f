//! The command, run as users run it.

mod admin;
mod client;
#[cfg(unix)]
mod cluster;
mod lan;
mod operating;
mod serve;
mod service;
