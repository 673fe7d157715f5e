#!/usr/bin/env bash
# The .deb works once unpacked, and depends on the package of each library that its binaries need.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

cpack --config "$build_dir/CPackConfig.cmake" -B "$scratch"
deb=$scratch/shmq_${version}_$(dpkg --print-architecture).deb
expect "$version" dpkg-deb --field "$deb" Version
dpkg-deb --extract "$deb" "$scratch/root"
cmp "$source_dir/LICENSE" "$scratch/root/usr/share/doc/shmq/copyright"

declared=$(dpkg-deb --field "$deb" Depends | tr , '\n' | awk '{print $1}' | sort -u)
echo "Depends: ${declared//$'\n'/ }"
multiarch=$(dpkg-architecture --query DEB_HOST_MULTIARCH)
needed=$(find "$scratch/root" -type f \( -path '*/bin/*' -o -name '*.so.*' \) \
  -exec objdump --private-headers {} + |
  awk -v folder="*/lib/$multiarch/" '$1 == "NEEDED" && $2 !~ /^libshmq/ {print folder $2}' |
  xargs -d '\n' dpkg-query --search | cut -d: -f1 | sort -u)
[[ $declared == "$needed" ]] || fail "the binaries need ${needed//$'\n'/ }"

use_installation "$scratch/root/usr"
