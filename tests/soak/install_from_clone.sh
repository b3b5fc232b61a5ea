#!/usr/bin/env bash
# Clones the last commit, installs it and packs it, and removes the clone with its environment.
# Then both the installed tree and the unpacked package must train the demo. ARGs go to the demo.
# usage: tests/soak/install_from_clone.sh [ARG]...
set -euo pipefail

checkout=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "file://$checkout" clone
env -u QAT_ENV_DIR clone/run install --cpu installed
env -u QAT_ENV_DIR clone/run package --cpu
mkdir unpacked
du -h clone/build/qat-train-*.tar.gz
tar xf clone/build/qat-train-*.tar.gz --directory unpacked --strip-components 1
rm -rf clone

for tree in installed unpacked; do
  env -i "$tree/bin/qat-train" demo --output "$tree-run" "$@"
  test -s "$tree-run/report.html"
done
echo "both trained the demo"
