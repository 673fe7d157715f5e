#!/usr/bin/env bash
# Usage: run_demo.sh DEMO complete|interrupted|child_dies
# However the demo ends, its exit status must say so and it must leave no files or processes.
set -euo pipefail
demo=$1
ending=$2

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# A run that is to be cut short has entries enough not to end first.
arguments=()
[[ $ending == complete ]] || arguments=(100000000)

exec {output}< <(exec "$demo" "${arguments[@]}")
demo_pid=$!

store='' children=() report=''
while IFS= read -r -u "$output" line; do
  echo "$line"
  report+=$line$'\n'
  if [[ $line =~ stream\ in\ (/.*)$ ]]; then store=${BASH_REMATCH[1]}; fi
  [[ $line =~ started\ ([^ ]+)\ \(pid\ ([0-9]+)\) ]] || continue
  children+=("${BASH_REMATCH[2]}")
  [[ ${BASH_REMATCH[1]} == producer-2 ]] || continue
  case $ending in
    interrupted) kill -INT "${children[@]}" "$demo_pid" ;; # Ctrl-C reaches them all.
    child_dies) kill -KILL "${children[-1]}" ;;
  esac
done
status=0
wait "$demo_pid" || status=$?

case $ending in
  complete) expected=0 ;;
  interrupted) expected=130 ;;
  child_dies) expected=1 ;;
esac
((status == expected)) || fail "the exit status is $status, not $expected"
[[ -n $store && ${#children[@]} -gt 0 ]] || fail "the demo did not name its store and children"
[[ ! -e $(dirname "$store") ]] || fail "$store was left behind"
for child in "${children[@]}"; do
  [[ ! -e /proc/$child ]] || fail "process $child was left behind"
done

[[ $ending == complete ]] || exit 0
for pattern in 'added +1000000 ' 'acknowledged +1000000 ' 'redelivered +[1-9]' 'lost +0 '; do
  [[ $report =~ $pattern ]] || fail "the report lacks '$pattern'"
done
