#!/usr/bin/env bash
# With -DBUILD_TESTING=OFF no test or benchmark package is even looked for, and a warning from a
# newer compiler cannot fail the build.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

"$CMAKE" -S "$source_dir" -B "$scratch/build" -DBUILD_TESTING=OFF \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON --trace-expand --trace-redirect="$scratch/trace"

packages=$(packages_sought "$scratch/trace" "$source_dir/")
echo "Looked for: ${packages//$'\n'/ }"
grep -qx Boost <<<"$packages" || fail "the trace does not show which packages are looked for"
if grep -iE 'gtest|gmock|googletest|benchmark' <<<"$packages"; then
  fail "a test package was looked for"
fi

commands=$(<"$scratch/build/compile_commands.json")
[[ $CXXFLAGS == *-Werror* || $commands != *-Werror* ]] || fail "warnings are errors by default"
