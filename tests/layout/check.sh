#!/usr/bin/env bash
# check.sh ROOT: checks the layout of the sources under ROOT.
#
#  - A folder of src/ includes only the folders that docs/internals/design.md lists above it.
#  - No modules in src/ or tools/ include each other in a circle. A module is NAME.hpp and NAME.cpp.
#  - No folder is so large that it should be split.
set -euo pipefail
cd "$1"

most_lines=4200
status=0

fail() {
  echo "$*"
  status=1
}

# edges TREE: prints "includer included" for each include of another of the project's modules.
edges() {
  (cd "$1" && grep -H '^#include "' ./*/*.[ch]pp) |
    sed -E 's|^\./(.*)\.[ch]pp:#include "(.*)\.hpp".*|\1 \2|'
}

declare -A rank=()
# shellcheck disable=SC2016 # The backquotes are Markdown's.
for folder in $(sed -nE 's/^\| `src\/([a-z]+)` \|.*/\1/p' docs/internals/design.md); do
  rank[$folder]=${#rank[@]}
done

for folder in src/*/ tools/*/; do
  name=$(basename "$folder")
  [[ $folder == tools/* || -v rank[$name] ]] || fail "docs/internals/design.md does not list $folder"
  lines=$(cat "$folder"*.[ch]pp | wc -l)
  ((lines <= most_lines)) || fail "$folder has $lines lines; split it"
done

while read -r from to; do
  ((${rank[${to%%/*}]:-0} <= ${rank[${from%%/*}]:-0})) || fail "src/$from includes $to from a higher layer"
done < <(edges src)

for tree in src tools; do
  edges "$tree" | tsort >/dev/null || fail "the modules above form a circle in $tree/"
done
exit "$status"
