#!/usr/bin/env bash
# Usage: exports.sh PLUGIN. A shared object that links the library exports its public API and
# nothing from its internal namespaces, and needs no room in the loader's static TLS.
set -euo pipefail
names=$(nm --dynamic --defined-only --demangle "$1")

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

grep -q ' shmq::Store::open(' <<<"$names" || fail "the public API is not exported"
# Public classes are named in capitals, and internal namespaces are not. Constructors and templates
# may mention an internal type, so only the start of each name counts.
if grep -E '^[0-9a-f]+ . ((vtable|typeinfo|typeinfo name|guard variable) for )?shmq::([a-z_]+|[A-Za-z]+::State)::' \
  <<<"$names"; then
  fail "internal names are exported"
fi
if readelf --dynamic "$1" | grep STATIC_TLS; then fail "it needs static TLS"; fi
