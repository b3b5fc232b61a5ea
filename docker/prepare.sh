#!/usr/bin/env bash
# usage: docker/prepare.sh cpu|cuda|cuda12
# The build stage's first step: turns a bare Debian system into one that can build.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "$0")")")
# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends ca-certificates curl
ensure_environment "$1"
