#!/usr/bin/env bash
# mutate.sh BUILD_SETTINGS LIST [NAME...]: breaks the library on purpose, and requires that a check
# notices. Tries the mutants named; else all of LIST with SHMQ_MUTANTS=all; else the sample that
# SHMQ_MUTANT_SEED draws. With SHMQ_MUTANTS=none it only checks that all still apply.
#
# A mutant is a copy of one source file with one replacement. It is linked ahead of the library, so
# its definitions win. It counts as caught only if its test passes on the unbroken build, and fails
# on the broken one for the stated reason. The tests always get the same seed, so the draw cannot
# change what happens to a mutant.
set -euo pipefail

src=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../src")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Set by the two files that are read below.
declare -a compiler compile_options link_options link_inputs
declare unbroken sample_size
declare whole_folders # Whether the library inlines across the files of a folder.

# A mutant that slips through a test's sample gets a larger one, and at last the whole test. So it
# is still caught when a change elsewhere has moved the points that the sample hits.
efforts=(SHMQ_SOAK=0 'SHMQ_SOAK=1 SHMQ_POINTS=500' SHMQ_SOAK=1)
unset SHMQ_SOAK SHMQ_POINT SHMQ_POINTS
export SHMQ_SEED=1

names=()
declare -A files units tests reasons mutated has_passed

fail() {
  echo "FAILED: $*"
  exit 1
}

# mutant NAME FILE TEST REASON OLD NEW [UNIT]: REASON is a regular expression for the test's output.
# If FILE is a header, UNIT is the source file that is compiled with it.
mutant() {
  local text
  text=$(<"$src/$2")
  [[ $text == *"$5"* && $text != *"$5"*"$5"* ]] ||
    fail "$1: this must occur exactly once in src/$2; update the mutant: $5"
  names+=("$1")
  files[$1]=$2 tests[$1]=$3 reasons[$1]=$4 units[$1]=${7:-$2}
  mutated[$1]=${text%%"$5"*}$6${text#*"$5"}
}

# build NAME
build() {
  local copy=$work/$1 folder=${units[$1]%/*}
  mkdir -p "$(dirname "$copy/${files[$1]}")" "$copy/$folder"
  if ((whole_folders)); then cp "$src/$folder"/*.cpp "$copy/$folder"; fi
  cp "$src/${units[$1]}" "$copy/${units[$1]}"
  printf '%s\n' "${mutated[$1]}" >"$copy/${files[$1]}"
  printf '#include "%s"\n' "$copy/$folder"/*.cpp >"$work/mutant.cpp"
  "${compiler[@]}" "-I$copy" "${compile_options[@]}" -w -c "$work/mutant.cpp" -o "$work/mutant.o"
  "${compiler[@]}" "${link_options[@]/#LINKER:/-Wl,}" -Wl,--allow-multiple-definition \
    "$work/mutant.o" "${link_inputs[@]}" -o "$work/broken"
}

# check PROGRAM NAME [SETTINGS]: sets `output`.
# shellcheck disable=SC2086 # The settings are words.
check() { output=$(env ${3:-} "$1" "--gtest_filter=${tests[$2]}" 2>&1); }

# try NAME
try() {
  local test=${tests[$1]} output effort verdict start=$SECONDS
  if [[ ! -v has_passed[$test] ]]; then
    check "$unbroken" "$1" || fail "$output"$'\n'"$test fails on the unbroken library"
    if [[ $output == *'[  SKIPPED ]'* ]]; then
      echo "$output"
      exit 77
    fi
    [[ $output == *'[  PASSED  ] 1 test.'* ]] || fail "$1: there is no test $test"
    has_passed[$test]=1
  fi
  build "$1"
  for effort in "${efforts[@]}"; do
    if check "$work/broken" "$1" "$effort"; then
      verdict="survives $test"
    elif grep -qE -- "${reasons[$1]}" <<<"$output"; then
      echo "$1 is caught by $test with $effort in $((SECONDS - start)) s:" \
        "$(grep -m1 -E -- "${reasons[$1]}" <<<"$output")"
      return
    else
      verdict='fails for another reason'
    fi
  done
  fail "$output"$'\n'"$1 $verdict"
}

# shellcheck source=/dev/null
source "$1"
# shellcheck source=/dev/null
source "$2"
shift 2

chosen=("$@")
if (($# == 0)); then
  case ${SHMQ_MUTANTS:-} in
    all) sample_size=${#names[@]} ;;
    none) sample_size=0 ;;
  esac
  first=${SHMQ_MUTANT_SEED:-$RANDOM}
  echo "SHMQ_MUTANT_SEED=$first"
  for ((index = first; index < first + sample_size; ++index)); do
    chosen+=("${names[index % ${#names[@]}]}")
  done
fi
for name in "${chosen[@]}"; do
  [[ -v tests[$name] ]] || fail "there is no mutant $name"
  try "$name"
done
echo "${#chosen[@]} of ${#names[@]} mutants tried and caught; all still apply"
