//! The command, run as users run it.

mod admin;
mod lan;
mod serve;
mod service;
