# shellcheck shell=bash disable=SC2034
# The start of each install test, whose arguments are the source and the build directory.
set -euo pipefail
source_dir=$1
build_dir=$2
: "${CMAKE:=cmake}" "${CXX:=c++}" "${CXXFLAGS:=}" "${LDFLAGS:=}"
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_dir/CMakeCache.txt")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
store=$scratch/store

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect OUTPUT COMMAND...
expect() {
  local output
  output=$("${@:2}")
  [[ $output == "$1" ]] || fail "${*:2} printed '$output', not '$1'"
}

# configure_shop [CMAKE_ARG...]: sets up the user's project in $scratch/build.
configure_shop() {
  cp -r "$source_dir/tests/install/outside" "$scratch/outside"
  "$CMAKE" -S "$scratch/outside" -B "$scratch/build" -DSTORE="$store" "$@"
}

# use_installation PREFIX: its command runs, and a program builds against it through find_package
# and through pkg-config, and shares a store with the command.
use_installation() {
  local prefix=$1 pc_file compile link
  local shmq=("$prefix/bin/shmq" --store "$store" --json)
  if grep -rF --include='*.cmake' --include='*.pc' -e "$source_dir/" -e "$build_dir/" \
    -e "$scratch/" "$prefix"; then
    fail "the package refers to a path outside itself"
  fi
  expect "shmq $version" "$prefix/bin/shmq" --version

  configure_shop -DCMAKE_PREFIX_PATH="$prefix" -DVERSION="$version"
  grep -qF "shmq_DIR:PATH=$prefix/" "$scratch/build/CMakeCache.txt" || fail "found another shmq"
  "$CMAKE" --build "$scratch/build"
  expect '"1-1"' "${shmq[@]}" XADD orders 1-1 user 41
  expect $'charged 41\ncharged 42' "$scratch/build/shop"

  pc_file=$(find "$prefix" -name shmq.pc)
  local pkg_config=(env -u PKG_CONFIG_PATH PKG_CONFIG_LIBDIR="${pc_file%/*}" pkg-config shmq)
  expect "$version" "${pkg_config[@]}" --modversion
  # shellcheck disable=SC2162 # pkg-config puts a backslash before a space in a path.
  {
    read -a compile <<<"$CXXFLAGS -std=c++20 $("${pkg_config[@]}" --cflags)"
    read -a link <<<"$LDFLAGS $("${pkg_config[@]}" --libs)"
  }
  "$CXX" "${compile[@]}" "$scratch/build/shop.cpp" "${link[@]}" -o "$scratch/shop"
  expect 'charged 42' env LD_LIBRARY_PATH="${pc_file%/*/*}" "$scratch/shop"
  expect 3 "${shmq[@]}" XLEN orders
  expect '[]' "${shmq[@]}" XPENDING orders billing - + 10

  "${CC:-cc}" "${compile[@]/-std=c++20/-std=c99}" "$source_dir/tools/examples/mailer.c" \
    "${link[@]}" -o "$scratch/mailer"
  LD_LIBRARY_PATH="${pc_file%/*/*}" bash "$source_dir/tests/examples/mailer.sh" "$scratch/mailer"

  # The C++ library's headers have no extension, and no folder but shmq's is named.
  if grep -rE '^\s*#\s*include' "$prefix/include" | grep -vE '<([a-z_]+|std(def|int)\.h|shmq/[a-z_]+\.hpp)>'; then
    fail "a public header needs another library's"
  fi
}

# packages_sought TRACE FOLDER: those that CMake files under FOLDER gave to find_package.
packages_sought() {
  grep -F "$2" "$1" | sed -nE 's/.*: +find_package\(([^ )]+).*/\1/Ip' | sort -u
}
