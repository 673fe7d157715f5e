# shellcheck shell=bash disable=SC2034
# The start of each install test, whose arguments are the source and the build directory.
set -euo pipefail
source_dir=$1
build_dir=$2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}
