#!/usr/bin/env bash
# Usage: check_links.sh ROOT
# Every link within the project leads to a file and a heading, and the README beside or above
# each page leads to it.
set -euo pipefail
cd "$1"
status=0

complain() {
  echo "FAILED: $*" >&2
  status=1
}

prose() { sed '/^ *```/,/^ *```/d' "$1"; }
anchors() { prose "$1" | sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}'; }
links() { prose "$1" | sed -E 's/!\[[^]]*\]\([^)]*\)//g' | grep -oP '\]\(\K[^):]+(?=\))'; }

for page in README.md CHANGELOG.md docs/*.md docs/internals/*.md; do
  while read -r link; do
    file=${link%%#*}
    if [[ -n $file ]]; then file=$(dirname "$page")/$file; else file=$page; fi
    if [[ ! -e $file ]]; then
      complain "$page: $link leads to no file"
    elif [[ $link == *#* ]] && ! grep -qxF -e "${link#*#}" <(anchors "$file"); then
      complain "$page: $link leads to no heading"
    fi
  done < <(links "$page" | sort -u)
  [[ $page == README.md ]] || grep -qF "($page)" README.md ||
    grep -sqF "(${page##*/})" "${page%/*}/README.md" || complain "no README.md leads to $page"
done
exit "$status"
