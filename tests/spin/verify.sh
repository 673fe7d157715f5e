#!/usr/bin/env bash
# verify.sh MODEL.pml: searches all of the model's states, then turns on each of its faults and
# requires the violation that the fault's comment names. Exits with 77 if a tool is missing.
set -euo pipefail

model=$(realpath "$1")
for tool in spin gcc; do
  if ! command -v "$tool" >/dev/null; then
    echo "skipped: $tool is not installed"
    exit 77
  fi
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

spin -a "$model"
gcc -w -O1 -DSAFETY -DNOFAIR -DNOREDUCE -DMEMLIM=512 -o pan pan.c

# search FAULT
search() { report=$(SHMQ_FAULT=$1 ./pan -n -w22 -m10000) || true; }

fail() {
  echo "$report"
  echo "FAILED: $*"
  exit 1
}

search 0
[[ $report == *'errors: 0'* ]] || fail "the model breaks a promise"
[[ $report != *'not completed'* && $report != *'depth too small'* ]] ||
  fail "the search was cut short"
echo "no violation in $(awk '/states, stored/ { print $1 }' <<<"$report") states"

faults=$(sed -nE 's|^#define BREAK_(\w+) +([0-9]+) +/\* (\w+) \*/$|\1 \2 \3|p' "$model")
[[ $(wc -l <<<"$faults") == $(grep -c '^#define BREAK_' "$model") ]] ||
  fail "a fault names no promise"
while read -r name number promise; do
  search "$number"
  grep -q "assertion violated.*$promise" <<<"$report" || fail "$name does not violate $promise"
  echo "$name violates $promise"
done <<<"$faults"
