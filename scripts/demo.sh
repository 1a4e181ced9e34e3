#!/usr/bin/env bash
# The story of a flake, on a real kube-apiserver and etcd. Run it with make demo.
set -euo pipefail
cd "$(dirname "$0")/.."
out=.flakekit/demo
flaky=(--tags flaky ./examples/kuberay-like/flaky)
fixed=./examples/kuberay-like/fixed

say() { printf '\n== %s\n' "$*"; }
fail() { echo "demo: $*" >&2; exit 1; }

# step STATUSES ARGUMENT... runs flakekit, which must exit with one of the statuses.
step() {
  local expected=$1 status=0
  shift
  echo "\$ flakekit $*"
  bin/flakekit "$@" || status=$?
  [[ " $expected " == *" $status "* ]] || fail "flakekit exited with $status, not $expected"
}

say "1. Measure. This suite updates objects that its controller writes too."
step "0 1" run -n 6 --out $out/natural "${flaky[@]}"

say "2. Provoke. The injector makes each spec's first update lose that race."
step 1 run -n 4 -p 4 --env INJECT_CONFLICT=1 --out $out/before "${flaky[@]}" -- -ginkgo.v
grep -q '"failedRuns": 4,' $out/before/report.json || fail "a run survived the conflict"
grep -q '"cause": "409 conflict' $out/before/report.json || fail "the failures were not conflicts"

say "3. Fix. The same scenarios with testkit.Update, under the same conflicts."
step 0 run -n 4 -p 4 --env INJECT_CONFLICT=1 --keep-logs --out $out/after $fixed -- -ginkgo.v
grep -q 'injected a conflict' $out/after/runs/0001/output.log || fail "no conflict was injected"
step 0 compare $out/before $out/after

say "4. Hunt. With no injector in the suite's code, flakekit finds the lines by itself."
# Two specs are enough to show it; without --focus it finds all three races.
step 1 hunt --faults conflict --focus scales --out $out/hunt "${flaky[@]}"
grep -q '"fault": "conflict"' $out/hunt/report.json || fail "the hunt found nothing"
step 0 hunt --faults conflict --out $out/hunt-fixed $fixed
