//! What the service is compared with.

mod nginx;
mod postgres;

pub use nginx::Nginx;
pub use postgres::Postgres;
