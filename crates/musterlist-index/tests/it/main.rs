//! The index against a plain filter and sort.

mod agreement;
mod plain;
mod random;
mod summary;
