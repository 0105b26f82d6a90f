# shellcheck shell=bash
# Other people's clients, which must read our mocks of games as we do, and what the guides use.
need_python python-a2s mcstatus
need_packages curl jq
