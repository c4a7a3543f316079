# shellcheck shell=bash disable=SC2154 # parse_command fills `remote_command`.
# Clean Debian systems in folders, to install into.

bootstrap_root() {
  install_packages install
  say "making a clean root of $1"
  mmdebstrap --quiet --variant=apt --hook-dir=/usr/share/mmdebstrap/hooks/maybe-merged-usr \
    "$1" root "$(archive_of bookworm)"
}

# make_root SUITE FOLDER: one that has little but apt, and takes its packages as this machine does.
make_root() {
  cp -a "$(cached "root-$1" bootstrap_root "$1")/root" "$2"
  cp --dereference --remove-destination /etc/{hosts,resolv.conf} "$2/etc"
  apt-config dump | { grep -i '^Acquire::http.*proxy' || true; } >"$2/etc/apt/apt.conf.d/50proxy"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$2/usr/sbin/policy-rc.d"
  printf 'APT::Get::Assume-Yes "true";\nAPT::Install-Recommends "false";\nAcquire::Retries "3";\n' \
    >"$2/etc/apt/apt.conf.d/50unattended"
  echo force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/unsafe-io"
  in_root "$2" apt-get -qq update
}

# in_root FOLDER COMMAND: as parse_command takes it.
in_root() {
  local root=$1
  shift
  parse_command "$@"
  "$LAB_SOURCE/enter-root" "$root" "${remote_command[@]}"
}
