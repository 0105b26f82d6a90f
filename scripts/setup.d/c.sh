# shellcheck shell=bash
need_packages binutils curl g++ gcc iproute2 jq util-linux valgrind
