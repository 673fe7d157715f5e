# shellcheck shell=bash
# Finds the code in the docs. A fenced block with no language is a synopsis or output, and no code.

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# for_each_block FUNCTION: from the project's root, calls it with `page`, `language`, `first` (the
# number of the first line) and the array `lines` set.
for_each_block() {
  local page language first lines line number indent
  for page in README.md docs/*.md docs/internals/*.md; do
    number=0 first=0
    while IFS= read -r -u 3 line; do
      ((++number))
      if [[ ! $line =~ ^( *)'```'(.*)$ ]]; then
        ((first == 0)) || lines+=("${line#"$indent"}")
      elif ((first == 0)); then
        indent=${BASH_REMATCH[1]} language=${BASH_REMATCH[2]} first=$((number + 1)) lines=()
      else
        [[ -z $language ]] || "$1"
        first=0
      fi
    done 3<"$page"
    ((first == 0)) || fail "$page:$first: this block never ends"
  done
}

is_program() { [[ ${lines[*]} == *'int main('* ]]; }
