# shellcheck shell=bash disable=SC2154 # tools/dev sources this, and supplies its names.
# The other programs that tests run against. They go under .build/, and no service is started.

# Each install_NAME takes the folder to install in.

install_from_conda() {
  command -v micromamba >/dev/null &&
    micromamba create --yes --quiet --root-prefix "$root/.build/micromamba" --prefix "$1" \
      --override-channels --channel conda-forge "$2"
}

install_redis() { install_from_conda "$1" 'redis-server>=8.8'; }

# Debian's Redis is new enough for all but the differential test. The package of its server would
# start one, and holds only a link to this program.
install_debian_redis() {
  (install_missing redis-tools) && [[ -x /usr/bin/redis-check-rdb ]] && mkdir -p "$1/bin" &&
    ln -sf /usr/bin/redis-check-rdb "$1/bin/redis-server" && ln -sf /usr/bin/redis-cli "$1/bin/"
}

install_redis_py() { install_from_conda "$1" redis-py=7.4; }

install_node_clients() {
  command -v npm >/dev/null && npm install --prefix "$1" --no-save --no-audit --no-fund \
    --ignore-scripts redis@6.4.0 ioredis@6.2.0
}

# Debian's promtool comes with a server too, so it is only unpacked.
install_promtool() (
  command -v apt-get >/dev/null && mkdir -p "$1" && cd "$1" &&
    { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; } &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && rm prometheus_*.deb
)

# provide VARIABLE NAME FOLDER PATH: unless VARIABLE is set, points it at .build/FOLDER/PATH, which
# install_NAME makes if it is missing.
provide() {
  local folder=$root/.build/$3
  [[ -z ${!1:-} ]] || return 0
  [[ -e $folder/$4 ]] || "install_$2" "$folder" || return
  export "$1=$folder/$4"
}

# go_without WHAT INSTALLER: CI would fail for the skips, so it fails now.
go_without() {
  [[ ${CI:-} != true ]] || fail "$2 could not install $1"
  say "$1 could not be installed with $2, so the tests that need it may be skipped"
}

provide_peers() {
  if ! provide SHMQ_REDIS_SERVER redis redis bin/redis-server; then
    go_without 'Redis 8.8' micromamba
    provide SHMQ_REDIS_SERVER debian_redis debian-redis bin/redis-server || go_without Redis apt-get
  fi
  provide SHMQ_PYTHON redis_py redis-py bin/python || go_without redis-py micromamba
  provide NODE_PATH node_clients node node_modules || go_without 'node-redis and ioredis' npm
  provide SHMQ_PROMTOOL promtool prometheus usr/bin/promtool || go_without promtool apt-get
}
