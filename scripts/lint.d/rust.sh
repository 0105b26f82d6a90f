# shellcheck shell=bash
cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
RUSTDOCFLAGS='--deny warnings' cargo doc --locked --workspace --all-features --no-deps
