//! The command, run as users run it.

mod admin;
mod client;
mod lan;
mod operating;
mod serve;
mod service;
