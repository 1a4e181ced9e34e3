#!/usr/bin/env bash
# Fails if a program written against the release in $1 would no longer compile. Run it with make apidiff.
set -euo pipefail
cd "$(dirname "$0")/.."
module=$(go list -m)
apidiff=$PWD/bin/apidiff

if ! git cat-file -e "$1^{commit}" 2>/dev/null; then
  echo "apidiff: NOT CHECKED, as this copy lacks the release $1: fetch the whole history" >&2
  # A source archive has no history to fetch, but the workflow must have it.
  [ -z "${GITHUB_ACTIONS:-}" ]
  exit
fi
old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT
git archive "$1" | tar -x -C "$old"
(cd "$old" && "$apidiff" -m -w api "$module" && "$apidiff" -w stress.api "$module/stress")
{
  "$apidiff" -m -incompatible "$old/api" "$module"
  # apidiff takes an alias for another type, and doesn't look inside it. So what is behind stress's aliases is compared too.
  for behind in internal/result internal/run/repeat; do
    "$apidiff" -incompatible "$old/stress.api" "$module/$behind" | { grep -vE '^- \w+: removed$' || true; }
  done
} >"$old/changes" 2>"$old/log" || { cat "$old/log" >&2; exit 1; }
# A function that has only gained optional arguments is called as before.
broken=$(sed -E "s#$module/internal/(result|run/repeat)\\.##g" "$old/changes" | grep -vE ': changed from (.*) to \1$|: changed from (func.*)\) (.*) to \2, \.\.\.[^)]*\) \3$' | grep -vxFf <(sed '/: /!s/$/: removed/; s/^/- /' scripts/apidiff-accepted.txt) || true)
if [ -n "$broken" ]; then
  printf 'These changes break programs written against %s:\n%s\n' "$1" "$broken" >&2
  exit 1
fi
echo "apidiff: compatible with $1"
