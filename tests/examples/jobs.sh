#!/usr/bin/env bash
# jobs.sh JOB_QUEUE ORDERED_WORKERS REQUEST_REPLY: runs those examples and checks what they print.
set -euo pipefail

work=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$work"' EXIT

# expect PROGRAM LINE...: the lines may come in any order.
expect() { diff <("$1" "$work/store" | sort) <(printf '%s\n' "${@:2}" | sort); }

expect "$1" 'sent to grace' 'sent to ada' 'sent to last' 'gave up: no address'
expect "$2" 'booked 01234' 'booked 01234' 'booked 01234'
expect "$3" 'X costs 101.5' 'Y costs 101.5' 'Z costs 101.5'
