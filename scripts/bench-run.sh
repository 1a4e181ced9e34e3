#!/usr/bin/env bash
# Repeats one package's tests with each contender in turn and prints a Markdown
# table of their pace. Compiling is not timed. Keep the machine otherwise idle.
#
#   scripts/bench-run.sh PACKAGE-DIR RUNS [CONTENDER...]
#
# A contender is loop, stress (its default -p), stress:P or flakekit.
# TAGS sets build tags. Logs are left in the folder named at the end.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,8s/^# \{0,1\}//p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$1"
runs=$2
shift 2
[ $# -gt 0 ] || set -- loop stress stress:8 stress:14 stress:20 flakekit

work=$(mktemp -d)
flakekit=$root/bin/flakekit
make -s -C "$root" bin/stress
if [ -z "${KUBEBUILDER_ASSETS:-}" ] || [[ " $* " == *" flakekit "* ]]; then
  make -s -C "$root" bin/flakekit
  KUBEBUILDER_ASSETS=$("$flakekit" assets)
fi
export KUBEBUILDER_ASSETS KUBECONFIG=/dev/null
unset USE_EXISTING_CLUSTER KUBERNETES_SERVICE_HOST
go test -c -vet=off -tags "${TAGS:-}" -o "$work/suite.test" .

# Each function leaves one file per failed run in $logs.
loop() {
  for i in $(seq "$runs"); do
    if "$work/suite.test" >"$logs/$i" 2>&1; then rm "$logs/$i"; fi
  done
}
stress() { "$root/bin/stress" -count "$runs" -o "$logs/" ${1:+-p "$1"} "$work/suite.test" >"$logs.out" || true; }
field() { sed -n "s/^  \"$1\": \([0-9.]*\),\{0,1\}\$/\1/p" "$logs/report.json"; }

echo "| Contender | Runs | Seconds a run | Failed runs | Control plane didn't start |"
echo "|---|---|---|---|---|"
for contender in "$@"; do
  logs=$work/${contender/:/-}
  mkdir "$logs"
  SECONDS=0
  case $contender in
    loop) loop ;;
    stress) stress ;;
    stress:*) stress "${contender#stress:}" ;;
    flakekit) "$flakekit" run -n "$runs" --tags "${TAGS:-}" --out "$logs" . >"$logs.out" 2>&1 || true ;;
    *) echo "unknown contender $contender: use loop, stress, stress:P or flakekit" >&2; exit 2 ;;
  esac
  if [ "$contender" = flakekit ]; then
    seconds=$(field seconds) failed=$(field failedRuns) trouble=$(field troubledRuns)
  else
    seconds=$SECONDS
    failed=$(find "$logs" -type f | wc -l)
    trouble=$({ grep -rlE 'unable to start control plane|Timeout \[.* seconds\]' "$logs" || true; } | wc -l)
  fi
  printf '| %s | %d | %.1f | %d | %d |\n' "$contender" "$runs" "$(awk "BEGIN { print $seconds / $runs }")" "$failed" "$trouble"
done
echo "logs: $work" >&2
