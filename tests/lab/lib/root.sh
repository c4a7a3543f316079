# shellcheck shell=bash disable=SC2154 # parse_command fills `remote_command`.
# Clean Debian systems in folders, to install into.

bootstrap_root() {
  install_packages debian
  announce_download "making a clean root of $1"
  mmdebstrap --quiet --variant=apt --hook-dir=/usr/share/mmdebstrap/hooks/maybe-merged-usr \
    "$1" root "$(debian_archive)"
}

# clean_root SUITE: prints the cache's own, which must stay as it is.
clean_root() {
  cached "root-$1" bootstrap_root "$1" | sed 's|$|/root|'
}

# make_root SUITE FOLDER: one that has little but apt, not even apt's index. It reaches the network as
# this machine does.
make_root() {
  local certificates=/usr/local/share/ca-certificates
  cp -a "$(clean_root "$1")" "$2"
  [[ ! -d $certificates ]] || cp -rL --parents "$certificates" "$2"
  cp --dereference --remove-destination /etc/{hosts,resolv.conf} "$2/etc"
  apt-config dump | { grep -i '^Acquire::http.*proxy' || true; } >"$2/etc/apt/apt.conf.d/50proxy"
  echo force-unsafe-io >"$2/etc/dpkg/dpkg.cfg.d/unsafe-io"
}

# in_root FOLDER COMMAND: as parse_command takes it.
in_root() {
  local root=$1
  shift
  parse_command "$@"
  "$LAB_SOURCE/enter-root" "$root" "${remote_command[@]}"
}
