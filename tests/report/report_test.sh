#!/usr/bin/env bash
# Usage: report_test.sh SKIPPING_TESTS [PYTHON_WITH_PYTEST]
# Gives report.py a real ctest run with each kind of skip and failure.
set -euo pipefail
report=$(realpath "$(dirname "$0")/report.py")
gtest=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
: >allowed

# expect CI STATUS TEXT: of a run of one passing test and of those in `tests`.
expect() {
  local status=0
  printf 'add_test(fine true)\n%s\n' "$tests" >CTestTestfile.cmake
  output=$(CI=$1 python3 "$report" allowed 2>&1) || status=1
  [[ $status == "$2" && $output == *"$3"* ]] && return
  printf '%s\n' "$output" "FAILED: with CI=$1, expected status $2 and '$3' from: $tests"
  exit 1
}

# expect_skip REASON COMMAND [PROPERTIES]: it is named, and fails in CI unless it is listed.
expect_skip() {
  tests="add_test(odd $2)"$'\n'"set_tests_properties(odd PROPERTIES TIMEOUT 60 ${3:-})"
  printf '%s\n' '# A comment.' '' 'another *' 'odd another reason' >allowed
  expect '' 0 "Skipped: odd: $1"
  expect true 1 "FAILED, since CI allows no such skip: odd: $1"
  echo "od* $1*" >>allowed
  expect true 0 "Skipped: odd: $1"
}

tests='add_test(counts echo "Storm.A: 1200 of 9000 faults")'
expect true 0 $'Tried: 1,200 faults\n2 passed, 0 failed, 0 skipped in '
(($(wc -l <<<"$output") <= 4)) || { echo "$output"$'\nFAILED: that is not short' && exit 1; }

tests='add_test(bad sh -c "echo the evidence; exit 1")'
expect '' 1 'the evidence'
expect '' 1 $'FAILED: bad\n1 passed, 1 failed, 0 skipped'
tests='add_test(unbuilt ./missing)'
expect '' 1 $'FAILED: unbuilt\n1 passed, 1 failed, 0 skipped'

expect_skip 'no spin' 'sh -c "echo skipped: no spin; exit 77"' 'SKIP_RETURN_CODE 77'
expect_skip 'no reason is given' 'sh -c "exit 77"' 'SKIP_RETURN_CODE 77'
expect_skip 'it is disabled' true 'DISABLED ON'
expect_skip 'redis skipped: no server' 'sh -c "seq 9999; echo \"  redis skipped: no server\""'
expect_skip 'it lacks a part' "\"$gtest\" --gtest_filter=*Skips" 'SKIP_REGULAR_EXPRESSION SKIPPED'
expect_skip 'it lacks a part' "\"$gtest\" --gtest_filter=*Skips:*Passes"
expect_skip 'YOU HAVE 1 DISABLED TEST' "\"$gtest\" --gtest_filter=*IsOff:*Passes"
expect_skip 'Running 0 tests' "\"$gtest\" --gtest_filter=Misspelt.*"

if (($# > 1)); then
  printf '%s\n' 'import pytest' 'def test_a(): pass' 'def test_b(): pytest.skip("no camera")' >a.py
  expect_skip 'a.py:3: no camera' "\"$2\" -m pytest --quiet -r fEsx a.py"
fi
