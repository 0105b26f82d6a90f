# shellcheck shell=bash
# The service is tested with a certificate authority, a proxy, a deny daemon and an init system.
need_packages pebble faketime openssl nginx fail2ban python3-systemd iptables systemd \
  python3-prometheus-client gcc mount util-linux
# A WebSocket server that is not ours, for the probe of that name.
need_python websockets
