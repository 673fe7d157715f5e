#!/usr/bin/env bash
# Usage: run_blocks.sh ROOT SHMQ PROGRAM
# Runs the README's program, and each block of `shmq` commands on stores of its own. Fails for a
# block that is not compiled, run or listed in exceptions.sh.
set -euo pipefail
source "$(dirname "$0")/blocks.sh"
source "$(dirname "$0")/exceptions.sh"
command=$(realpath "$2")
program=$(realpath "$3")
in_memory=$(mktemp -d /dev/shm/shmq-docs-XXXXXX)
on_disk=$(mktemp -d /var/tmp/shmq-docs-XXXXXX)
trap 'rm -rf "$in_memory" "$on_disk"' EXIT
cd "$1"
runnable='^(shmq |export SHMQ_STORE=shop$|(printf|journalctl|jq) .*\| shmq)'
ran=0

# Stops a command that has no end of its own, once it has printed a line.
until_output() {
  local output=$in_memory/endless deadline=$((SECONDS + 30)) status=0
  : >"$output"
  "$@" >>"$output" &
  until read -r <"$output" || ((SECONDS > deadline)); do sleep 0.01; done
  kill $! || status=1
  wait $! || (($? == 128 + 15)) || status=1
  cat "$output"
  [[ -s $output ]] && return "$status"
}

# The command, with the docs' stores and Unix group replaced by this test's.
shmq() {
  local word before='' words=()
  for word in "$@"; do
    case "$before $word" in
      '--group shop') words+=("$(id -g)") ;;
      *' shop') words+=("$PWD/shop") ;;
      *' /var/lib/shop') words+=("$on_disk/shop") ;;
      '--store '* | *' /'* | *://* | *' --port' | *' rm') fail "$word may leave the test" ;;
      *) words+=("$word") ;;
    esac
    before=$word
  done
  local -x SHMQ_STORE=$PWD/shop
  case " $* " in
    ' work '* | ' tail -f '* | *'SUBSCRIBE '*) until_output "$command" "${words[@]}" ;;
    *) "$command" "${words[@]}" ;;
  esac
}

# Stand-ins for the programs that feed it.
journalctl() { echo 'a line'; }
jq() { echo '{"user":42}'; }

seed_stores() {
  shmq --store /var/lib/shop PING
  shmq XADD orders '*' user 42
  shmq XADD log '*' payload 'ERROR in the log'
  shmq XADD a '*' user 42
  shmq XGROUP CREATE orders billing 0
}

without_clock() { sed -E 's/[0-9]{13}-[0-9]+/ID/g'; }

# In a subshell, with `commands` and `shown` set.
run_commands() {
  local line printed=''
  rm -rf "$in_memory/block" "$on_disk/shop"
  mkdir "$in_memory/block"
  cd "$in_memory/block"
  [[ $treatment == usual ]] || seed_stores >/dev/null
  for line in "${commands[@]}"; do
    # A transcript may show an error.
    printed+=$(eval "$line" </dev/null)$'\n' || [[ $shown == *error* ]] ||
      fail "$page:$first: this fails: $line"
  done
  [[ $language == sh || $treatment == sample ]] ||
    diff <(printf '%s' "$shown" | without_clock) <(printf '%s' "$printed" | without_clock) ||
    fail "$page:$first: the commands print something else (>) than is shown (<)"
}

check_commands() {
  local line commands=() shown=''
  for line in "${lines[@]}"; do
    if [[ $language == console && $line != '$ '* ]]; then
      shown+=$line$'\n'
    elif [[ ${line#\$ } =~ $runnable ]]; then
      commands+=("${line#\$ }")
    else
      fail "$page:$first: this is no shmq command, so list its block in exceptions.sh: $line"
    fi
  done
  if [[ ${commands[*]} == */var/lib/* && $(stat -f -c %T "$on_disk") == tmpfs ]]; then
    echo "$page:$first: skipped, since /var/tmp is not on a disk"
    return
  fi
  (run_commands)
  ((++ran))
}

# Kills the program in the middle of a backlog, where a full pipe has stopped it, and restarts it.
check_program() {
  ((${#lines[@]} < 15)) || fail "$page:$first: the example has ${#lines[@]} lines; keep it under 15"
  (
    cd "$in_memory"
    local line deadline=$((SECONDS + 30))
    printf '%04096d\n' {101..199} | shmq put --field user orders
    mkfifo pipe
    "$program" >pipe &
    trap 'kill -KILL $! 2>/dev/null' EXIT
    exec 3<pipe
    read -r -t 30 -u 3 line || fail "$page:$first: it prints nothing"
    kill -KILL $!
    wait $! 2>/dev/null || true
    { echo "$line" && cat <&3 && echo; } >printed
    (($(wc -l <printed) < 99)) || fail "$page:$first: it had finished before it was killed"

    "$program" >>printed &
    until [[ $(shmq --json XINFO STREAM orders) == *'"length":101,'* &&
      $(shmq --json XINFO GROUPS orders) == *'"pending":0,'*'"lag":0'* ]]; do
      ((SECONDS < deadline)) || fail "$page:$first: after a restart it leaves entries unfinished"
      sleep 0.01
    done
    kill -KILL $!
    wait $! 2>/dev/null || true
    trap - EXIT
    diff <(sed -nE 's/^charging user 0*([1-9][0-9]{2}|42)$/\1/p' printed | sort -nu) \
      <(printf '%s\n' 42 {101..199}) || fail "$page:$first: it does not charge every user"
  )
  ((++ran))
}

# check_quote FOLDER GLOB
check_quote() {
  local line
  for line in "${lines[@]}"; do
    grep -rqF --include="$2" -e "$line" "$1" || fail "$page:$first: nothing in $1 has this: $line"
  done
}

check_block() {
  choose_treatment
  case $treatment:$language in
    unrun:*) ;;
    quoted:*) check_quote tests '*.cpp' ;;
    *:cpp) if is_program; then check_program; fi ;;
    *:c) check_quote tools/examples '*.c' ;;
    *:python) ;; # python/tests/test_docs.py runs them.
    *:yaml | *:ini) ;; # check_operating.sh checks them.
    *:sh | *:console) check_commands ;;
    *) fail "$page:$first: nothing checks $language, so list this block in exceptions.sh" ;;
  esac
}

for_each_block check_block
((ran > 0)) || fail "no block was found"
echo "ran $ran blocks"
