#!/usr/bin/env bash
# Usage: flash_sale.sh EXAMPLE SHMQ rush|unpaid|chaos
set -euo pipefail
example=$(realpath "$1")
shmq=$(realpath "$2")
folder=$(mktemp -d /dev/shm/shmq-sale-XXXXXX)
cd "$folder"
sale=("$example" ./store orders.db)
hour=3600000

end() {
  kill -KILL "$@" 2>/dev/null || true
  wait "$@" 2>/dev/null || true
}
clean_up() {
  mapfile -t left < <(jobs -p)
  ((${#left[@]} == 0)) || end "${left[@]}"
  rm -rf "$folder"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}
expect() { [[ $2 == "$3" ]] || fail "$1: expected '$3', got '$2'"; }
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || fail "this never came true: $*"
    sleep 0.02
  done
}

orders() { "${sale[@]}" orders; }
has_orders() { (($(orders | wc -l) >= $1)); }
is_drained() {
  [[ $("$shmq" --store ./store --json XINFO GROUPS orders) == *'"lag":0'* &&
    $("$shmq" --store ./store --json XPENDING orders recorders) == '[0,'* ]]
}
try() { printf '%s\n' "$@" | "${sale[@]}" front | xargs; }
start_worker() { "${sale[@]}" worker "$@" >>workers.log & }

rush() {
  "${sale[@]}" open 1000
  local workers=() fronts=() kills=0 restarted=false
  for slot in 0 1 2; do
    start_worker $hour 5
    workers[slot]=$!
  done
  # Each front end sees the same buyers, so most attempts race for one.
  for slot in 0 1 2 3; do
    seq -f 'buyer-%g' 25000 | "${sale[@]}" front >"answers.$slot" &
    fronts[slot]=$!
  done

  kill_some() {
    local slots=($((kills % 3)))
    if ! $restarted && has_orders 400; then slots=(0 1 2) restarted=true; fi
    for slot in "${slots[@]}"; do end "${workers[slot]}"; done
    "${sale[@]}" open 1000
    for slot in "${slots[@]}"; do
      start_worker $hour 5
      workers[slot]=$!
      ((++kills))
    done
    has_orders 1000
  }
  eventually kill_some
  for front in "${fronts[@]}"; do wait "$front"; done
  eventually is_drained

  expect attempts "$(cat answers.* | wc -l)" 100000
  expect 'accepted attempts' "$(cat answers.* | grep -c ^accepted)" 1000
  expect orders "$(orders | wc -l)" 1000
  expect 'buyers with two orders' "$(orders | sort | uniq -d)" ''
  cmp <(sed -n 's/^accepted //p' answers.* | sort) <(orders | sed 's/^unpaid //' | sort) ||
    fail "the orders are not those that were accepted"
  grep -q ^duplicate answers.* || fail "no buyer tried twice in time"
  grep -q ^retrying workers.log || fail "no worker was killed while it held an order"
  (($(du -sk store | cut -f1) < 4096)) || fail "the store takes $(du -sh store)"
  echo "$kills kills, $(grep -c ^retrying workers.log) orders retried, $(du -sh store)"
}

unpaid() {
  "${sale[@]}" open 2
  touch canceller.log
  "${sale[@]}" canceller >canceller.log &
  local canceller=$!
  eventually grep -q watching canceller.log

  start_worker $hour 0
  expect 'the first item' "$(try ann ann)" 'accepted ann duplicate ann'
  eventually has_orders 1
  eventually is_drained
  "${sale[@]}" pay ann
  end $!

  start_worker 100 0
  expect 'the second item' "$(try bob)" 'accepted bob'
  eventually grep -q 'expired bob' canceller.log
  if "${sale[@]}" pay bob 2>/dev/null; then fail "a cancelled order was paid"; fi

  # This order runs out while no canceller is there to hear of it.
  end $canceller
  expect 'the returned item' "$(try bob cat dan)" 'cancelled bob accepted cat sold-out dan'
  eventually has_orders 3
  eventually is_drained
  sleep 0.2
  "${sale[@]}" canceller >canceller.log &
  eventually grep -q 'swept cat' canceller.log
  expect orders "$(orders | sort | xargs)" 'cancelled bob cancelled cat paid ann'
  expect 'the item returned again' "$(try dan)" 'accepted dan'
}

# Every role is killed at random, again and again, while most orders run out and are sold anew.
chaos() {
  local stock=2000 roles=() round slot
  echo "SHMQ_SEED=${SHMQ_SEED:=$RANDOM}"
  RANDOM=$SHMQ_SEED
  "${sale[@]}" open $stock
  start_role() {
    case $1 in
      0 | 1 | 2) "${sale[@]}" front >>"answers.$1" < <(seq -f "buyer-$((round / 4))-%g" 1000000) & ;;
      3 | 4) start_worker 30 0 ;;
      *) "${sale[@]}" canceller >>canceller.log & ;;
    esac
    roles[$1]=$!
  }
  for ((round = 0; round < 150; ++round)); do
    slot=$((round < 7 ? round : RANDOM % 7))
    ((round < 7)) || end "${roles[slot]}"
    start_role $slot
    sleep "0.0$((RANDOM % 3))"
    for slot in 0 1 2; do # Keeps the files small. Front ends append, so no later line is cut.
      [[ ! -s answers.$slot ]] || { sed -n 's/^accepted //p' "answers.$slot" | sed '$d' >>told && : >"answers.$slot"; }
    done
  done
  end "${roles[@]}"

  # Let every order so far run out, and then sell whatever is left for good.
  start_worker 30 0
  eventually is_drained
  end $!
  sleep 0.1
  touch last.log
  "${sale[@]}" canceller >last.log &
  eventually grep -q watching last.log
  end $!
  start_worker $hour 0
  seq -f 'late-%g' $((stock + 100)) | "${sale[@]}" front >late
  eventually is_drained

  expect 'items sold in the end' "$(grep -c ^accepted late)" $stock
  expect 'orders that stand' "$(orders | grep -c ^unpaid)" $stock
  expect 'buyers with two orders' "$(orders | cut -d' ' -f2 | sort | uniq -d)" ''
  expect 'buyers who were told twice' "$(sort told | uniq -d)" ''
  expect 'accepted buyers without an order' "$(sort told | comm -23 - <(orders | cut -d' ' -f2 | sort))" ''
  cmp <(orders | cut -d' ' -f2 | "${sale[@]}" front) <(orders | sed 's/^unpaid/duplicate/') ||
    fail "a buyer who tries again does not get the true answer"
  expect 'the most items that were out at once' "$("$shmq" --store ./store --json XRANGE orders - + |
    grep -oE '"(buyer|cancelled)"' | awk '{ out += /buyer/ ? 1 : -1; if (out > most) most = out } END { print most }')" $stock
  (($(orders | wc -l) > 2 * stock)) || fail "no item was sold again during the kills"
  echo "$(orders | wc -l) orders"
}

"$3"
