#!/bin/sh
# The programs that the tests use: from Debian if we are its root, else from conda-forge or Playwright.
# A test whose program is still missing is skipped, and says so.
set -u
PATH=$PATH:$PWD/.venv/tools/bin:$(echo /usr/lib/postgresql/*/bin | tr ' ' :)
has() { for program; do command -v "$program" >/dev/null && return; done; return 1; }
has_browser() { [ -n "${BOXVET_CHROMIUM:-}" ] || has chromium chromium-browser google-chrome; }

debian=
has_browser || debian="chromium fonts-liberation"
has strace || debian="$debian strace"
has initdb || debian="$debian postgresql"
if [ -n "$debian" ] && [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian
fi

conda=
docker compose version >/dev/null 2>&1 || has docker-compose || conda=docker-compose
has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || conda="$conda postgresql"
if [ -n "$conda" ] && has micromamba; then
    micromamba create --yes --quiet --prefix "$PWD/.venv/tools" --override-channels --channel conda-forge $conda
fi

has_browser || .venv/bin/playwright install chromium
