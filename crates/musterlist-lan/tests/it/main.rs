//! The announcer and the browser in virtual time.

mod announcing;
mod browsing;
mod field_reports;
mod sim;
