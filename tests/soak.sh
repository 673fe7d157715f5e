# shellcheck shell=bash disable=SC2154 # tools/dev sources this, and supplies its names.
# The parts of `tools/dev soak`: each is a function soak_NAME.

soak_parts=(tests asan tsan arm fuzz install wheel alone)

# configure_checked NAME FLAGS [CMAKE_ARG...]: a build with these compiler flags and no others.
configure_checked() {
  configure "$1" -DBUILD_TESTING=ON -DSHMQ_UNITY=ON -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS="$2" "${@:3}"
}

soak_tests() {
  install_missing "${test_packages[@]}"
  configure test -DBUILD_TESTING=ON
  build test
  SHMQ_SOAK=1 ctest --test-dir "$root/.build/test" -L soak --parallel "$cores" --verbose \
    --no-tests=error
}

soak_asan() {
  install_missing "${test_packages[@]}"
  configure_checked asan '-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
  build asan shmq_library_tests shmq_cli_test
  # The command's tests expect a status of 1 for an error, which must not pass for a report.
  export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
  # A thousand processes, each with its shadow memory, could use up the machine's.
  "$root/.build/asan/tests/library/shmq_library_tests" --gtest_brief=1 \
    --gtest_filter=-LimitTest.OverAThousandProcessesAreAttachedAndAsleepAtOnce
  "$root/.build/asan/tests/cli/shmq_cli_test" --gtest_brief=1
}

soak_tsan() {
  install_missing "${test_packages[@]}"
  configure test -DBUILD_TESTING=ON
  build test shmq_tsan_tests
  "$root/.build/test/tests/surroundings/shmq_tsan_tests" \
    --gtest_filter='*Threads*:*StopToken*:*Overrun*:*SeekingToNow*:ListenerTest.*'
}

soak_arm() {
  local folder=$root/.build/arm
  local excluded=(
    # qemu keeps its own record of each mapped page, which for these streams is a gigabyte.
    LimitTest.TenThousandStreamsAreOpenAtOnceWithFewDescriptors
    # That many emulators can use up the machine's memory.
    LimitTest.OverAThousandProcessesAreAttachedAndAsleepAtOnce
  )
  install_missing cmake ninja-build libboost-dev libxxhash-dev googletest g++-aarch64-linux-gnu \
    qemu-user
  cmake -S "$root/tests/surroundings/arm" -B "$folder" -G Ninja --log-level=WARNING \
    -DSHMQ_WERROR="${SHMQ_WERROR:-OFF}" -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_CROSSCOMPILING_EMULATOR='qemu-aarch64;-L;/usr/aarch64-linux-gnu' -DCMAKE_CXX_FLAGS=-O1
  build arm shmq_library_tests
  ctest --test-dir "$folder" --output-on-failure --no-tests=error \
    --exclude-regex "$(IFS='|' && echo "${excluded[*]}")"
}

soak_fuzz() {
  local name folder=$root/.build/fuzz/tests/fuzz
  local sanitizers=address,undefined,fuzzer-no-link
  install_missing "${test_packages[@]}" clang libclang-rt-dev
  configure_checked fuzz "-O1 -gline-tables-only -fsanitize=$sanitizers -fno-sanitize-recover=all" \
    -DCMAKE_CXX_COMPILER=clang++ -DSHMQ_FUZZ=ON
  build fuzz shmq_{store,command,request,snapshot}_{fuzzer,replay}

  fuzz_scratch=$(mktemp -d /dev/shm/shmq-soak-XXXXXX)
  trap 'rm -rf "$fuzz_scratch"' EXIT
  for name in store command request snapshot; do
    mkdir -p "$folder/corpus/$name" # It stays, so that each run goes on from the last.
    "$folder/shmq_${name}_replay" 300 --write "$folder/corpus/$name"
    TMPDIR=$fuzz_scratch "$folder/shmq_${name}_fuzzer" "$folder/corpus/$name" -verbosity=0 \
      -max_total_time="${SHMQ_FUZZ_SECONDS:-60}" -timeout=20 -print_final_stats=1 \
      -artifact_prefix="$folder/$name-"
  done
}

# unpack_boost VERSION: prints the folder of its BoostConfig.cmake. Debian's versions conflict, so
# they are not installed.
unpack_boost() {
  local folder=$root/.build/boost-$1
  if [[ ! -d $folder/root ]]; then
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "libboost$1-dev" && dpkg-deb --extract ./*.deb partial &&
      mv partial root && rm ./*.deb) >&2 || fail "cannot unpack libboost$1-dev"
  fi
  echo "$folder"/root/usr/lib/*/cmake/Boost-"$1".*
}

# Each compiler has one unoptimised build, of which ccache spares most from one setting to the next.
soak_install() {
  local compiler boost boost_dir shared check folder used
  install_missing "${build_packages[@]}" clang ccache pkgconf dpkg-dev file
  for compiler in g++ clang++; do
    folder=$root/.build/install-$compiler
    for boost in 1.74 1.81; do
      boost_dir=$(unpack_boost "$boost")
      for shared in OFF ON; do
        say "$compiler, Boost $boost, BUILD_SHARED_LIBS=$shared"
        configure "install-$compiler" -U 'boost_*' -U 'Boost_*' -DBoost_DIR="$boost_dir" \
          -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
          -DBUILD_SHARED_LIBS="$shared" -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=None \
          -DCMAKE_INSTALL_PREFIX=/usr
        build "install-$compiler" shmq_cli
        used=$(ninja -C "$folder" -t deps | grep '/boost/version\.hpp$' | sort -u)
        [[ $used == */boost-$boost/root/* && $used != *$'\n'* ]] || fail "the build used $used"
        for check in relocated packaged; do
          CXX=$compiler bash "$root/tests/install/$check.sh" "$root" "$folder"
        done
      done
    done
  done
}

# Each public header compiles alone, and so does each source of the library and the tools, which
# in a unity build can lean on its neighbours' includes.
soak_wheel() {
  local python
  install_missing "${build_packages[@]}"
  find_python || fail "no Python environment"
  bash "$root/tests/python/install.sh" "$root" "$python" wheel
}

soak_alone() {
  local compiler header
  install_missing "${build_packages[@]}" clang jq
  for compiler in g++ clang++; do
    for header in "$root"/include/shmq/*; do
      "$compiler" -std=c++20 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror \
        -fsyntax-only -I "$root/include" -x c++ - <<<"#include <shmq/${header##*/}>"
    done
  done
  configure alone -DSHMQ_UNITY=OFF -DBUILD_TESTING=OFF -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  jq -j '.[] | .command + " -fsyntax-only\u0000"' "$root/.build/alone/compile_commands.json" |
    xargs -0 -n 1 -P "$cores" bash -c
}

# soak [PART...]: goes on after a part that fails.
soak() {
  local part start failed=()
  (($# > 0)) || set -- "${soak_parts[@]}"
  for part in "$@"; do
    [[ " ${soak_parts[*]} " == *" $part "* ]] || fail "no such part: $part; try ${soak_parts[*]}"
  done
  for part in "$@"; do
    start=$SECONDS
    # Under `if` or `||`, bash would ignore the failure of every command but the part's last.
    set +e
    (
      set -e
      "soak_$part"
    )
    # shellcheck disable=SC2181
    (($? == 0)) || failed+=("$part")
    set -e
    say "soak $part took $((SECONDS - start)) s"
  done
  ((${#failed[@]} == 0)) || fail "soak failed: ${failed[*]}"
  say "soak passed: $*"
}
