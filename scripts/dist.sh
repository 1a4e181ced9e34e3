#!/usr/bin/env bash
# Builds the release archives and their checksums into dist/. Run it with make dist.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist
cp -R LICENSE README.md docs "$stage"

archives=()
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  archives+=("flakekit_${version}_${platform/\//_}.tar.gz")
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags="-s -X github.com/flakekit/flakekit/internal/cli.releaseName=$version" -o "$stage/flakekit" ./cmd/flakekit
  tar -czf "dist/${archives[${#archives[@]} - 1]}" -C "$stage" flakekit LICENSE README.md docs
done
cd dist
shasum -a 256 "${archives[@]}" | tee checksums.txt
