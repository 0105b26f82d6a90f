# shellcheck shell=bash
source scripts/node.sh
# Given a circle, tsort names its files and fails.
node scripts/imports.js crates/musterlist-server/src | tsort >/dev/null
node scripts/imports.js crates/musterlist-registry/src | tsort >/dev/null
