#!/usr/bin/env bash
# The action's one step. action.yml describes the INPUT_ variables.
set -euo pipefail
flakekit=$RUNNER_TEMP/flakekit
GOWORK=off GOFLAGS=-buildvcs=false go -C "$GITHUB_ACTION_PATH/../../.." build -o "$flakekit" ./cmd/flakekit

args=(--out "$INPUT_OUT" --max-failure-rate "$INPUT_MAX_FAILURE_RATE")
if [ -f "$INPUT_MERGE/runs.jsonl" ] && [ -n "$INPUT_MERGE" ]; then
  args=(merge "${args[@]}" "$INPUT_MERGE") # A lone artifact gets no folder of its own.
elif [ -n "$INPUT_MERGE" ]; then
  args=(merge "${args[@]}" "$INPUT_MERGE"/*/)
else
  read -r -d '' -a packages <<<"${INPUT_PACKAGES//$'\r'/}" || true
  args=(run "${args[@]}" -n "$INPUT_RUNS" --shard "$INPUT_SHARD" --name "$GITHUB_RUN_ID" "${packages[@]}")
  while read -r flag; do
    [ -z "$flag" ] || args+=("$flag")
  done <<<"${INPUT_FLAGS//$'\r'/}"
fi

status=0
"$flakekit" "${args[@]}" || status=$?
echo "status=$status" >>"$GITHUB_OUTPUT"
case $INPUT_FAIL/$status in
  [Ff][Aa][Ll][Ss][Ee]/[13]) exit 0 ;;
  *) exit "$status" ;;
esac
