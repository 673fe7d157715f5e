#!/usr/bin/env bash
# Gives check.sh a small sound tree, and then the same tree with each kind of fault.
set -euo pipefail

check=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/check.sh
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

make_sound_tree() {
  rm -rf "${root:?}"/*
  mkdir -p "$root"/{docs/internals,src/low,src/high,tools/cli}
  # shellcheck disable=SC2016 # The backquotes are Markdown's.
  printf '| `src/%s` | A layer |\n' low high >"$root/docs/internals/design.md"
  touch "$root"/src/{low/a,low/b,high/c}.hpp
  echo '#include "low/b.hpp"' >"$root/src/low/a.cpp"
  echo '#include "low/a.hpp"' >"$root/src/high/d.cpp"
  echo '#include "cli/b.hpp"' >"$root/tools/cli/a.cpp"
}

# expect MESSAGE FILE: writes standard input to FILE, after which the check must fail with MESSAGE.
expect() {
  local output
  make_sound_tree
  mkdir -p "$(dirname "$root/$2")"
  cat >"$root/$2"
  if output=$("$check" "$root" 2>&1) || [[ $output != *"$1"* ]]; then
    echo "expected \"$1\" for $2, and got: $output"
    exit 1
  fi
}

make_sound_tree
"$check" "$root"
expect 'circle in src/' src/low/b.cpp <<<'#include "low/a.hpp"'
expect 'circle in tools/' tools/cli/b.cpp <<<'#include "cli/a.hpp"'
expect 'higher layer' src/low/b.cpp <<<'#include "high/c.hpp"'
expect 'does not list' src/new/e.cpp </dev/null
expect 'split it' src/low/long.cpp < <(seq 5000)
