#!/usr/bin/env bash
# The action's one step. action.yml describes the INPUT_ variables. FLAKEKIT_BINARY saves the build.
set -euo pipefail
flakekit=${FLAKEKIT_BINARY:-$RUNNER_TEMP/flakekit}
if [ -z "${FLAKEKIT_BINARY:-}" ]; then
  # setup-go pins the toolchain to the tested module's, which may be older than ours.
  GOTOOLCHAIN=auto GOWORK=off GOFLAGS=-buildvcs=false go -C "$GITHUB_ACTION_PATH/../../.." build -o "$flakekit" ./cmd/flakekit
fi

read -r -d '' -a packages <<<"${INPUT_PACKAGES//$'\r'/}" || true
command=$(tr '[:upper:]' '[:lower:]' <<<"${INPUT_COMMAND:-run}")
if [ -n "$INPUT_MERGE" ]; then
  shards=("$INPUT_MERGE"/*/)
  [ ! -f "$INPUT_MERGE/report.json" ] && [ ! -f "$INPUT_MERGE/runs.jsonl" ] || shards=("$INPUT_MERGE") # A lone artifact gets no folder of its own.
  args=(merge --out "$INPUT_OUT" --max-failure-rate "$INPUT_MAX_FAILURE_RATE" "${shards[@]}")
elif [ "$command" = hunt ]; then
  args=(hunt --out "$INPUT_OUT" --shard "$INPUT_SHARD" "${packages[@]}")
  [ -z "$INPUT_SINCE" ] || args+=("--since=$INPUT_SINCE")
  [ -z "$INPUT_BASELINE" ] || args+=("--baseline=$INPUT_BASELINE")
elif [ "$command" = run ] && [ -z "${INPUT_SINCE:-}${INPUT_BASELINE:-}" ]; then
  args=(run --out "$INPUT_OUT" --max-failure-rate "$INPUT_MAX_FAILURE_RATE" -n "$INPUT_RUNS" --shard "$INPUT_SHARD" --name "$GITHUB_RUN_ID" "${packages[@]}")
else
  echo "flakekit: command must be run or hunt, and since and baseline are for a hunt" >&2
  exit 2
fi
while [ -z "$INPUT_MERGE" ] && read -r flag; do
  [ -z "$flag" ] || args+=("$flag")
done <<<"${INPUT_FLAGS//$'\r'/}"

status=0
"$flakekit" "${args[@]}" || status=$?
echo "status=$status" >>"$GITHUB_OUTPUT"
case $INPUT_FAIL/$status in
  [Ff][Aa][Ll][Ss][Ee]/[13]) exit 0 ;;
  *) exit "$status" ;;
esac
