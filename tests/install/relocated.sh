#!/usr/bin/env bash
# An installation works after being moved: the command runs, and another project builds against it.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

prefix="$scratch/moved here"
store=$scratch/store

env -u DESTDIR "$CMAKE" --install "$build_dir" --prefix "$scratch/installed"
mv "$scratch/installed" "$prefix"
if grep -rF --include='*.cmake' -e "$source_dir/" -e "$build_dir/" -e "$scratch/" "$prefix"; then
  fail "the package refers to a path outside itself"
fi

# The example opens a store by a name that the user may have in use. So it is built as it stands,
# and what runs is a copy with a store of its own.
cp -r "$source_dir/tests/install/outside" "$scratch/outside"
"$CMAKE" -S "$scratch/outside" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$prefix" -DSTORE="$store"
grep -qF "shmq_DIR:PATH=$prefix/" "$scratch/build/CMakeCache.txt" || fail "found another shmq"
"$CMAKE" --build "$scratch/build"

# expect OUTPUT COMMAND...
expect() {
  local output
  output=$("${@:2}")
  [[ $output == "$1" ]] || fail "${*:2} printed '$output', not '$1'"
}

shmq=("$prefix/bin/shmq" --store "$store" --json)
expect '"1-1"' "${shmq[@]}" XADD orders 1-1 user 41
expect $'charged 41\ncharged 42' "$scratch/build/shop_in_own_store"
expect 2 "${shmq[@]}" XLEN orders
expect '[]' "${shmq[@]}" XPENDING orders billing - + 10
