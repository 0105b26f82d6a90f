# shellcheck shell=bash
need_packages lua-check
# Valkey runs these as one script, in which each file sees those before it.
luacheck --quiet --std lua51 --max-line-length 120 crates/musterlist-server/src/store/cluster/lua \
  --read-globals redis ARGV writes --globals log fleets
