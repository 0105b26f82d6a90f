# shellcheck shell=bash
# The cluster tests start their own Valkey or Redis, make its certificate, and set nodes' dates wrong.
command -v valkey-server >/dev/null || command -v redis-server >/dev/null || need_packages redis-server
need_packages openssl faketime
