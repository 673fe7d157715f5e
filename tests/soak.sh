# shellcheck shell=bash disable=SC2154 # tools/dev sources this, and supplies its names.
# The parts of `tools/dev soak`: each is a function soak_NAME.

soak_parts=(tests storm mutants asan tsan arm fuzz install wheel alone)

# configure_checked NAME FLAGS [CMAKE_ARG...]: a build with these compiler flags and no others.
configure_checked() {
  configure "$1" -DBUILD_TESTING=ON -DSHMQ_UNITY=ON -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS="$2" "${@:3}"
}

soak_tests() {
  build_tests
  SHMQ_SOAK=1 run_tests --label-regex soak --parallel "$cores"
}

# storm_on TYPE: runs each storm on a fresh file system of that type, and leaves a log.
storm_on() {
  local tests=$root/.build/test/tests
  "$tests/surroundings/shmq_on_volume" "$1" "$tests/faults/shmq_fault_tests" \
    --gtest_filter='Storm.*' >"$root/.build/test/storm-$1.log" 2>&1
}

# At least SHMQ_STORM_FAULTS faults, in equal shares on each file system in SHMQ_STORM_ON. Those on
# disks often wait for a sync, so all run at once.
soak_storm() {
  local type types faults storms log total=0 wanted=${SHMQ_STORM_FAULTS:-400000} failed=()
  local -A jobs=()
  read -ra types <<<"${SHMQ_STORM_ON:-tmpfs ext4 xfs overlay}"
  build_tests shmq_fault_tests shmq_on_volume
  storms=$("$root/.build/test/tests/faults/shmq_fault_tests" --gtest_list_tests \
    --gtest_filter='Storm.*' | grep -c '^  ')
  export SHMQ_FAULTS=$((wanted / (storms * ${#types[@]}) + 1))
  for type in "${types[@]}"; do
    storm_on "$type" &
    jobs[$type]=$!
  done
  for type in "${types[@]}"; do
    log=$root/.build/test/storm-$type.log
    wait "${jobs[$type]}" || { failed+=("$type") && cat "$log"; }
    faults=$(awk '/^Storm\..* faults$/ { sum += $2 } END { print sum + 0 }' "$log")
    total=$((total + faults))
    echo "$type: $faults faults in $(awk -F '[( ]' '/ms total/ { ms = $(NF - 2) }
                                                    END { print int(ms / 1000) }' "$log") s"
  done
  echo "In all: $total faults"
  ((${#failed[@]} == 0)) || fail "the storms failed or could not run on: ${failed[*]}"
  ((total >= wanted)) || fail "that is fewer than $wanted faults"
}

soak_mutants() {
  build_tests shmq_fault_tests shmq_schedule_tests
  SHMQ_MUTANTS=all run_tests --tests-regex '^mutants\.' --parallel "$cores" --verbose
}

# `tools/dev check` has sanitizers only in the library. This build has them in the command too.
soak_asan() {
  install_missing "${test_packages[@]}"
  configure_checked asan '-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
  build asan shmq_cli_test
  # The command's tests expect a status of 1 for an error, which must not pass for a report.
  export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
  "$root/.build/asan/tests/cli/shmq_cli_test" --gtest_brief=1
}

soak_tsan() {
  build_tests shmq_tsan_tests
  "$root/.build/test/tests/sanitizers/shmq_tsan_tests" \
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

# fuzz_one FOLDER NAME: prints one line, or the end of the log if the fuzzer has found something.
fuzz_one() {
  local corpus=$1/corpus/$2 log=$1/$2.log
  mkdir -p "$corpus" # It stays, so that each run goes on from the last.
  if "$1/shmq_$2_replay" 300 --write "$corpus" 2>"$log" &&
    "$1/shmq_$2_fuzzer" "$corpus" -max_total_time="${SHMQ_FUZZ_SECONDS:-60}" -timeout=20 \
      -artifact_prefix="$1/$2-" >>"$log" 2>&1; then
    echo "$2: $(grep '^Done ' "$log"), $(grep -o 'cov: [0-9]*' "$log" | tail -n 1)"
  else
    printf '%s\n' "$(tail -n 80 "$log")" "$2: FAILED; the log is $log"
    return 1
  fi
}

# Gives each target in SHMQ_FUZZ_TARGETS a core for SHMQ_FUZZ_SECONDS.
soak_fuzz() {
  local name names programs=() sanitizers=address,undefined,fuzzer-no-link
  read -ra names <<<"${SHMQ_FUZZ_TARGETS:-store upgrade snapshot command request}"
  for name in "${names[@]}"; do programs+=("shmq_${name}_fuzzer" "shmq_${name}_replay"); done
  install_missing "${test_packages[@]}" clang libclang-rt-dev
  configure_checked fuzz "-O1 -gline-tables-only -fsanitize=$sanitizers -fno-sanitize-recover=all" \
    -DCMAKE_CXX_COMPILER=clang++ -DSHMQ_FUZZ=ON
  build fuzz "${programs[@]}"

  fuzz_scratch=$(mktemp -d /dev/shm/shmq-soak-XXXXXX)
  trap 'rm -rf "$fuzz_scratch"' EXIT
  export -f fuzz_one
  # shellcheck disable=SC2016 # The inner shell expands it.
  printf '%s\n' "${names[@]}" | TMPDIR=$fuzz_scratch \
    xargs -n 1 -P "$cores" bash -c 'fuzz_one "$@"' fuzz_one "$root/.build/fuzz/tests/fuzz"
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

soak_wheel() {
  local python
  install_missing "${build_packages[@]}"
  find_python || fail "no Python environment"
  bash "$root/tests/python/install.sh" "$root" "$python" wheel
}

# Each public header compiles alone, and so does each source of the library and the tools, which
# in a unity build can lean on its neighbours' includes.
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
