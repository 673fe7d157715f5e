#!/usr/bin/env bash
# redis_cli.sh REDIS_CLI PORT: the client's half of clients_test.cpp.
set -euo pipefail
cli=("$1" -p "$2")

# expect PATTERN WORDS...: the reply's lines, joined by spaces, must match the glob.
expect() {
  local reply
  reply=$("${cli[@]}" "${@:2}" | paste -sd ' ')
  # shellcheck disable=SC2053
  [[ $reply == $1 ]] || { echo "${*:2} gave '$reply', not '$1'" && exit 1; }
}

# hear DESCRIPTOR WORDS: the next lines from a subscriber must be these.
hear() {
  local word line words
  read -ra words <<<"$2"
  for word in "${words[@]}"; do
    read -r -t 60 -u "$1" line
    [[ $line == "$word" ]] || { echo "heard '$line', not '$word'" && exit 1; }
  done
}

listeners=()
trap 'kill "${listeners[@]}" 2>/dev/null || true' EXIT

# A log with history.
expect 99999999999999-0 XADD people 99999999999999-0 name Amy age 19
expect 2 XLEN people
expect '* name Adam age 18 * name Amy age 19' XRANGE people - +
expect '* name Amy age 19 * name Adam age 18' XREVRANGE people + -
expect 'people * Adam * Amy age 19' -3 XREAD COUNT 2 STREAMS people 0
expect 'pets * name Rex' XREAD BLOCK 0 STREAMS people pets '$' '$'
expect '' XREAD BLOCK 20 STREAMS people '$'

# Sharing work.
expect OK XGROUP CREATE orders billing '$' MKSTREAM
expect 'orders 1-0 item 7' XREADGROUP GROUP billing w1 COUNT 1 BLOCK 0 STREAMS orders '>'
expect 'orders 1-0 item 7' XREADGROUP GROUP billing w1 STREAMS orders 0
expect 1 XACK orders billing 1-0
expect 2-0 XADD orders 2-0 item 8
expect 'orders 2-0 item 8' XREADGROUP GROUP billing w2 NOACK STREAMS orders '>'
expect 1 XGROUP CREATECONSUMER orders billing w3
expect 0 XGROUP DELCONSUMER orders billing w2
expect 1 XGROUP DESTROY orders billing

# A plain queue.
expect 'jobs paint' BRPOP jobs 0
expect 'OK QUEUED QUEUED 1 2' <<<$'MULTI\nLPUSH results first\nLPUSH results second\nEXEC'

# Publish and subscribe.
exec {by_name}< <(exec "${cli[@]}" SUBSCRIBE order.q)
listeners+=($!)
exec {by_pattern}< <(exec "${cli[@]}" PSUBSCRIBE 'order.*')
listeners+=($!)
hear "$by_name" 'subscribe order.q 1 message order.q hello'
hear "$by_pattern" 'psubscribe order.* 1 pmessage order.* order.q hello'
expect 1 PUBLISH replies thanks

# Key events.
expect OK CONFIG SET notify-keyspace-events KEA
exec {events}< <(exec "${cli[@]}" PSUBSCRIBE '__keyevent@*__:expired')
listeners+=($!)
hear "$events" 'psubscribe __keyevent@*__:expired 1'
hear "$events" 'pmessage __keyevent@*__:expired __keyevent@0__:expired name'
expect a GET order:1234

# A flash sale.
for buyer in a a b c d; do
  if [[ $("${cli[@]}" SET "buyer:$buyer" 1 NX) == OK ]] && (($("${cli[@]}" DECR stock) >= 0)); then
    expect '*-*' XADD sale '*' buyer "$buyer"
  fi
done
expect 3 XLEN sale
