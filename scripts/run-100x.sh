#!/usr/bin/env bash
# Runs tests 100 times and prints their failure rates. It works from any directory.
#
#   run-100x.sh [flags of flakekit run] [packages]
#
# Packages are relative to the current directory. With no arguments it takes ./...
# in another Go module, and the fixed example suite anywhere else.
set -euo pipefail
self=${BASH_SOURCE[0]}
while [ -L "$self" ]; do
  target=$(readlink "$self")
  case $target in /*) self=$target ;; *) self=$(dirname "$self")/$target ;; esac
done
root=$(CDPATH='' cd "$(dirname "$self")/.." && pwd)
go -C "$root" build -o bin/flakekit ./cmd/flakekit || exit 2

if [ $# -eq 0 ]; then
  module=$(go env GOMOD)
  if [ -f "$module" ] && [ ! "$module" -ef "$root/go.mod" ]; then
    set -- ./...
  else
    set -- -C "$root" ./examples/kuberay-like/fixed
  fi
fi
exec "$root/bin/flakekit" run -n 100 "$@"
