#!/usr/bin/env bash
# FetchContent from a git URL builds the library and nothing else, and leaves the user's settings be.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

# A repository of the sources as they are now, committed or not.
unset "${!GIT_@}"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
mkdir "$scratch/shmq"
cp -r "$source_dir"/{CMakeLists.txt,LICENSE,bench,cmake,include,src,tests,tools} "$scratch/shmq"
git -C "$scratch/shmq" init --quiet --initial-branch=main
git -C "$scratch/shmq" add .
git -C "$scratch/shmq" -c user.name=test -c user.email= commit --quiet --message=Sources

# Unoptimised and as one file, it compiles soonest.
configure_shop -DREPOSITORY="file://$scratch/shmq" -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
  --trace-expand --trace-redirect="$scratch/trace"
expect $'Boost\nThreads' packages_sought "$scratch/trace" "$scratch/build/_deps/shmq-src/"
grep -qx BUILD_TESTING:BOOL=ON "$scratch/build/CMakeCache.txt" || fail "the user's tests are off"

"$CMAKE" --build "$scratch/build"
expect libshmq.a find "$scratch/build/_deps/shmq-build" -type f \
  \( -name '*.a' -o -executable \) -printf '%f\n'
expect 'charged 42' "$scratch/build/shop"
