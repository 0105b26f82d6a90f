# shellcheck shell=bash
cargo test --locked --workspace --all-features --no-fail-fast -- --include-ignored
