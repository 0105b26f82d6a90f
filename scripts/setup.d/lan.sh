# shellcheck shell=bash
# The LAN tests build hosts, links and firewalls out of network namespaces.
need_packages iproute2 nftables util-linux
