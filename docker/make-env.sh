#!/bin/sh
# Writes .env beside compose.yaml, with fresh secrets that only you can read.
set -euC
[ $# = 2 ] && [ -d "$1" ] || { echo "Usage: $0 FOLDER-WITH-YOUR-DATA YOUR-EMAIL" >&2; exit 2; }
project=$(cd "$1" && pwd)
secret() { od -An -N20 -tx1 /dev/urandom | tr -d ' \n'; }
quoted() { printf '"%s"' "$(printf %s "$1" | sed 's/[\\"$]/\\&/g')"; }
umask 077
cat >"$(dirname "$0")/.env" <<END
PROJECT_DIR=$(quoted "$project")
BOXVET_USER=$(id -u):$(id -g)
STUDIO_EMAIL=$(quoted "$2")
STUDIO_PASSWORD=$(secret)
STUDIO_TOKEN=$(secret)
POSTGRES_PASSWORD=$(secret)
END
