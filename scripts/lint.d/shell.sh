# shellcheck shell=bash
need_packages shellcheck
git grep -lzE '^(#!/usr/bin/env bash|# shellcheck shell=bash)$' -- ':!*.md' | xargs -0 shellcheck --external-sources
