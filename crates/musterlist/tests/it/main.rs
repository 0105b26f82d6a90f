//! The command, run as users run it.

mod admin;
mod client;
mod lan;
mod serve;
mod service;
