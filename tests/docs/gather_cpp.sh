#!/usr/bin/env bash
# Usage: gather_cpp.sh ROOT OUTPUT
# Writes all the docs' C++ as one source. The one whole program comes first, so that it has only its
# own includes. Each other block becomes a function that is never called.
set -euo pipefail
source "$(dirname "$0")/blocks.sh"
source "$(dirname "$0")/exceptions.sh"
output=$(realpath "$2")
cd "$1"
program='' includes=$'#include "prelude.hpp"\n' fragments=$'using namespace std::chrono_literals;\n'
count=0

gather() {
  choose_treatment
  [[ $language == cpp && $treatment == usual ]] || return 0
  local line code="#line $first \"$PWD/$page\""$'\n'
  for line in "${lines[@]}"; do
    if [[ $line == '#include '* ]] && ! is_program; then
      includes+=$line$'\n'
      line=''
    fi
    code+=$line$'\n'
  done
  if is_program; then
    # It is run, and must stay in its working directory.
    [[ $code == *'open("shop")'* ]] || fail "$page:$first: a program must open the store \"shop\""
    program+=${code//'open("shop")'/'open("./shop")'}
  else
    fragments+="struct Fragment$((++count)) : Prelude { void body() {"$'\n'"$code}};"$'\n'
  fi
}

for_each_block gather
printf '%s' "$program" "$includes" "$fragments" >"$output"
