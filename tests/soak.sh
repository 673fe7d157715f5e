# shellcheck shell=bash disable=SC2154 # tools/dev sources this, and supplies its names.
# The parts of `tools/dev soak`: each is a function soak_NAME.

soak_parts=(tests asan tsan arm fuzz)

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
    --gtest_filter='*Threads*:*StopToken*:*Overrun*:*SeekingToNow*'
}

soak_arm() {
  local folder=$root/.build/arm
  local excluded=(
    # qemu keeps its own record of each mapped page, which for these streams is a gigabyte.
    LimitTest.TenThousandStreamsAreOpenAtOnceWithFewDescriptors
    # That many emulators can use up the machine's memory.
    LimitTest.OverAThousandProcessesAreAttachedAndAsleepAtOnce
  )
  install_missing cmake ninja-build libboost-dev googletest g++-aarch64-linux-gnu qemu-user
  cmake -S "$root/tests/surroundings/arm" -B "$folder" -G Ninja --log-level=WARNING \
    -DSHMQ_WERROR="${SHMQ_WERROR:-OFF}" -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_CXX_FLAGS=-O1
  build arm shmq_library_tests
  qemu-aarch64 -L /usr/aarch64-linux-gnu "$folder/shmq_library_tests" \
    --gtest_filter="-$(IFS=: && echo "${excluded[*]}")"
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
