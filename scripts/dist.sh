#!/usr/bin/env bash
# Builds the release archives and their checksums into dist/. Run it with make dist.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty)}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist

archives=()
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
  # A folder of its own, so that unpacking inside a project overwrites nothing.
  name=flakekit_${version}_${platform/\//_}
  mkdir "$stage/$name"
  cp -R LICENSE README.md CONTRIBUTING.md docs examples .github "$stage/$name" # the manual, and what it links to
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
    -ldflags="-s -X github.com/flakekit/flakekit/internal/cli.releaseName=$version" -o "$stage/$name/flakekit" ./cmd/flakekit
  tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
  archives+=("$name.tar.gz")
done
cd dist
shasum -a 256 "${archives[@]}" | tee checksums.txt
