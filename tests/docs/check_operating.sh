#!/usr/bin/env bash
# Usage: check_operating.sh ROOT SHMQ alerts|unit
# Checks the manual's alert rules with promtool, or its unit with systemd-analyze. Exits with 77 if
# that program is missing.
set -euo pipefail
source "$(dirname "$0")/blocks.sh"
command=$(realpath "$2")
scratch=$(mktemp -d /dev/shm/shmq-docs-XXXXXX)
trap 'rm -rf "$scratch"' EXIT
export SHMQ_STORE=$scratch/shop

save_block() { printf '%s\n' "${lines[@]}" >>"$scratch/block.$language"; }
shmq() { "$command" "$@"; }

require() {
  command -v "$1" >/dev/null && return
  echo "skipped: $1 is not installed"
  exit 77
}

# A stream for each kind of trouble, all of them healthy so far.
make_store() {
  local key
  for key in full abandoned failing trimmed damaged; do
    shmq create "$key" --capacity 64KiB
    shmq XGROUP CREATE "$key" group 0
  done
}

make_trouble() {
  local deadline=$((SECONDS + 30))
  seq 10000 | shmq put --timeout 1ms full 2>/dev/null && fail "the stream does not fill"
  shmq XADD abandoned 1-0 user 42
  shmq XREADGROUP GROUP group gone STREAMS abandoned '>'
  shmq XADD trimmed '*' user 42
  shmq XTRIM trimmed MAXLEN 0
  shmq XADD failing '*' user 42
  "$command" work --max-deliveries 1 failing group -- false 2>/dev/null &
  until [[ $(shmq metrics) =~ dead_lettered_total[^$'\n']*\ 1 ]] || ((SECONDS > deadline)); do
    sleep 0.01
  done
  kill $! && wait $!
  truncate --size 100 "$SHMQ_STORE/damaged.stream"
}

# The rules see 20 minutes of a healthy store's real metrics and then 20 of a troubled one's. No
# alert may fire in the first part, and each must in the second.
check_alerts() {
  local promtool=${SHMQ_PROMTOOL:-promtool} name alerts
  require "$promtool"
  make_store >/dev/null
  shmq metrics >healthy
  make_trouble >/dev/null
  # These two troubles would take a mount and a program of their own, so their figures are edited.
  shmq metrics | sed -E '/^shmq_(store_free|key_reclaimable)_bytes/s/[0-9]+$/0/
                         /^shmq_key_pinned_bytes/s/[0-9]+$/1000000/' >troubled
  for name in $(grep -oE 'shmq_[a-z_]+' block.yaml); do
    grep -q "^$name{" healthy || fail "there is no metric $name"
  done

  mapfile -t alerts < <(grep -oP 'alert: \K\w+' block.yaml)
  cat >test.yaml <<END
rule_files: [block.yaml]
tests:
  - interval: 1m
    input_series:
$(awk '/^#/ { next }
       FILENAME == "healthy" { before[$1] = $2; next }
       $1 in before { printf "      - {series: \047%s\047, values: %s+0x20 %s+0x20}\n", $1, before[$1], $2 }' \
    healthy troubled)
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[20m])', eval_time: 20m, exp_samples: []}
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 40m
        exp_samples:
$(printf "          - {labels: '{alertname=\"%s\"}', value: 1}\n" "${alerts[@]}")
END
  "$promtool" check rules block.yaml
  "$promtool" test rules test.yaml
}

check_unit() {
  local complaints words
  require systemd-analyze
  sed "s|^ExecStart=/usr/local/bin/shmq |ExecStart=\"$command\" |" block.ini >billing@.service
  # It only warns of an unknown setting, and also reports on the host's own units.
  complaints=$(systemd-analyze verify "$scratch/billing@1.service" 2>&1) || fail "$complaints"
  [[ $complaints != *billing@* ]] || fail "$complaints"

  # The unit's command line, on this test's store and with a program that ends the worker.
  read -ra words < <(sed -nE 's|^ExecStart=.* --store [^ ]+ (.*) -- .*|\1|p' block.ini)
  shmq XADD orders '*' user 42
  timeout 30 "$command" "${words[@]}" -- sh -c 'kill $PPID'
  [[ $(shmq --json XINFO GROUPS orders) == *'"pending":0,'*'"lag":0'* ]] ||
    fail "the worker does not finish its entry after SIGTERM"
}

cd "$1"
for_each_block save_block
cd "$scratch"
"check_$3"
