# shellcheck shell=bash
cargo build --locked -p musterlist
npm test
