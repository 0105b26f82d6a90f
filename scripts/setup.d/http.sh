# shellcheck shell=bash
need_packages curl iproute2 util-linux
need_python "schemathesis==4.32.5"
