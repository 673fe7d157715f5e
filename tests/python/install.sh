#!/usr/bin/env bash
# Usage: install.sh ROOT PYTHON git|wheel. Installs the package from a git URL, or from a wheel that
# is built from the source distribution, and runs a job with it outside the tree.
set -euo pipefail
root=$1 python=$2
scratch=$(mktemp -d)
stores=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch" "$stores"' EXIT
unset PYTHONPATH "${!GIT_@}"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
offline=(--quiet --no-build-isolation --no-index --no-cache-dir)

# A repository of the sources as they are now, committed or not.
mkdir "$scratch/shmq"
cd "$scratch/shmq"
cp -r "$root"/{.gitignore,CMakeLists.txt,LICENSE,README.md,pyproject.toml,cmake,include,python,src} .
git init --quiet
git add .
git -c user.name=test -c user.email= commit --quiet --message=Sources

"$python" -m venv --without-pip "$scratch/venv"
target=$("$scratch/venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
if [[ $3 == git ]]; then
  # Unoptimised and as one file, it compiles soonest.
  "$python" -m pip install "${offline[@]}" --target "$target" -C cmake.build-type=None \
    -C cmake.define.CMAKE_UNITY_BUILD=ON -C cmake.define.CMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    "git+file://$scratch/shmq"
else
  "$python" -c 'import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])' "$scratch"
  "$python" -m pip wheel "${offline[@]}" --wheel-dir "$scratch" "$scratch"/shmq-*.tar.gz
  "$python" -m pip install "${offline[@]}" --target "$target" "$scratch"/shmq-*.whl
fi

cd "$stores"
rm -rf "$scratch/shmq"
ls "$target"/shmq/{py.typed,_native.pyi} >/dev/null
[[ $(ls "$target") == shmq$'\n'shmq-*.dist-info ]] || { ls "$target" && false; }

# The environment has nothing else, not even NumPy.
"$scratch/venv/bin/python" -c 'import shmq; shmq.Store("./shop").stream("orders").add({"user": 42})'
"$scratch/venv/bin/python" - <<'END' | diff - <(echo "charged 42")
import importlib.metadata, shmq

def charge(entry):
    print("charged", int(entry["user"]))
    worker.stop()

assert shmq.__version__ == importlib.metadata.version("shmq")
worker = shmq.Worker(shmq.Store("./shop").stream("orders").group("billing"), charge)
assert worker.run().acknowledged == 1
END
