#!/bin/sh
# Prints, adds up and removes the counts that the tests left in the file $1. ctest runs it last.
[ -f "$1" ] || exit 0
sort "$1" | awk '
  { print; tried[$5] += $2; all[$5] += $4 }
  END { for (unit in all) print "In all: " tried[unit] " of " all[unit] " " unit }'
rm "$1"
