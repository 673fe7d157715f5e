#!/usr/bin/env bash
# An installation works after being moved.
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

env -u DESTDIR "$CMAKE" --install "$build_dir" --prefix "$scratch/installed"
mv "$scratch/installed" "$scratch/moved here"
use_installation "$scratch/moved here"
