#!/usr/bin/env bash
# Usage: mailer.sh MAILER. Runs the C example.
set -euo pipefail
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
"$1" "$scratch/store" | diff - <(printf '%s\n' 'audited nobody' 'audited ada' 'sent to ada' 'heard on mail.sent')
