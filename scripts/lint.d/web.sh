# shellcheck shell=bash
source scripts/node.sh
npm run lint
