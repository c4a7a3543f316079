# shellcheck shell=bash disable=SC2154,SC2016
# The tarball, in clean roots, and a build with libraries and tools as old as RHEL 9's and Ubuntu 22.04's.

time_limit=2400

MADE=$LAB_DIR/tarball
FOLDER="/root/it's here: \$ORIGIN"

# Debian has neither glibc 2.34 nor GLib 2.68, so those come from conda-forge.
fetch_from_conda() {
  announce_download "fetching $1 from conda-forge"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$PWD/conda" \
    --relocate-prefix /conda --always-copy "$1"
}

# The manual's packages for Ubuntu, from Debian 11. Its default clang is 11, where Ubuntu's is 14.
make_old_root() {
  use_root bullseye
  cp --parents -t root "$TOP/tests/packages/build.txt"
  in_root root "cd $(printf %q "$TOP") &&
    $(manual_command docs/building.md 'sudo apt-get install git') clang- clang-13 bpftool --allow-change-held-packages" >/dev/null
  ln -s /usr/bin/clang-13 root/usr/local/bin/clang
  (cd root && fetch_from_conda glib=2.68)
  unpack_source trixie libbpf "$PWD/root/libbpf"
  unpack_source trixie zycore-c "$PWD/root/zycore"
  unpack_source trixie zydis "$PWD/root/zydis"
}

prepare() {
  fetch_lab
  clean_root bookworm
  clean_root trixie
  clean_root bullseye
  if command -v micromamba; then
    cached glibc-2.34 fetch_from_conda sysroot_linux-64=2.34
    cached root-old-tools make_old_root
  fi
  rm -rf "$MADE" && mkdir -p "$MADE"
  (cd "$MADE" && "$TOP/packaging/make-tarball")
}

need_conda() {
  command -v micromamba >/dev/null || skip "needs micromamba, to fetch from conda-forge"
}

# Only root may enter the folder, which the children without privileges must survive.
unpack_into_root() {
  mkdir -p root/usr/local/bin "root$FOLDER"
  chmod 700 "root$FOLDER"
  tar -xf "$MADE"/kvmprof-*.tar.gz -C "root$FOLDER" --strip-components 1
  ln -s "$FOLDER/bin/kvmprof" root/usr/local/bin/kvmprof
}

# check_contents TARBALL
check_contents() {
  local program versions
  mkdir tree
  tar -xf "$1" -C tree --strip-components 1
  ls tree/share/man/{man1/kvmprof.1,man8/kvmprof-agent.8} \
    tree/share/doc/kvmprof/{COPYING,docs/getting-started.md,licences/{elfutils,glib2.0,glibc,json-glib,zydis}}
  assert_equal "$(grep -rlP '^\x7fELF' tree | sort | xargs)" \
    'tree/bin/kvmprof tree/bin/kvmprof-agent tree/libexec/kvmprof/kvmprof-reader'
  for program in tree/bin/kvmprof tree/libexec/kvmprof/kvmprof-reader; do
    versions=$(objdump --dynamic-syms "$program" | grep -o 'GLIBC_[0-9A-Z_.]*' | sort -V)
    assert_equal "${versions##*$'\n'}" GLIBC_2.34
    assert_contains "$(readelf --dynamic "$program")" 'NOW PIE'
  done
  assert_contains "$(ldd tree/bin/kvmprof-agent 2>&1 || true)" 'not a dynamic executable'
  assert_matches "$(tree/bin/kvmprof-agent --version)" '^kvmprof-agent [0-9]'
}

test_contents_and_symbol_versions() {
  check_contents "$MADE"/kvmprof-*.tar.gz
}

test_what_would_not_run_is_refused() {
  mkdir tree
  gcc -x c -rdynamic -o tree/new - -Wl,--no-as-needed -lz <<<'int arc4random (void); int main (void) { return arc4random (); }'
  assert_status 1 "$TOP/packaging/check-portable" tree
  assert_contains "$stderr" 'tree/new needs GLIBC_2.36'
  assert_contains "$stderr" 'tree/new needs the library [libz.so.1]'
  assert_contains "$stderr" 'tree/new exports main'
}

check_without_libvirt() {
  unpack_into_root
  assert_equal "$(find root -name 'libvirt*.so*' -o -name 'libglib*' -o -name 'magic*')" ''
  assert_status 1 in_root root kvmprof --domain vm1
  assert_contains "$stderr" 'This host has no libvirt'
  echo '%PDF-1.4' >root/paper
  assert_status 1 in_root root kvmprof report /paper
  assert_contains "$stderr" 'a file of type application/pdf'

  assert_status 0 host "$LAB_SOURCE/enter-root" root kvmprof list
  assert_contains "$stdout" "vm1: pid $(domain_pid), KVM, running"
  assert_main_job kvmprof --pid "$(domain_pid)" "$@"
}

test_debian_12_without_libvirt() {
  make_root bookworm root
  use_guest
  check_without_libvirt
}

test_debian_13_without_libvirt() {
  make_root trixie root
  use_guest
  check_without_libvirt
}

# The root has nothing else but Debian 11's libgcc. The reader decodes UTF-16 without ICU's tables.
test_glibc_2_34_alone() {
  need_conda
  mkdir -p root/tmp
  cp -a "$LAB_CACHE"/glibc-2.34/conda/x86_64-conda-linux-gnu/sysroot/lib64 root
  cp -L "$(clean_root bullseye)/lib/x86_64-linux-gnu/libgcc_s.so.1" root/lib64
  assert_contains "$(in_root root /lib64/ld-linux-x86-64.so.2 --version)" 'version 2.34'
  use_guest
  guest cat /proc/kallsyms | iconv -t UTF-16 >root/kallsyms
  check_without_libvirt --guestkallsyms /kallsyms
  assert_json report.json '.facts["guest.symbols"] == "files"'
}

# Debian 13's libvirt needs a newer GLib than the one in kvmprof.
test_hosts_own_libvirt() {
  use_root trixie
  in_root root 'apt-get -qq install libvirt0 >/dev/null'
  unpack_into_root
  assert_main_job kvmprof
  assert_json report.json '.gaps == []'
}

test_missing_debuginfod_library_is_named() {
  make_root bookworm root
  unpack_into_root
  cp "$TOP/tests/unit/data/starved.kvmprof" root/profile
  in_root root 'DEBUGINFOD_URLS=file:///tmp kvmprof report /profile --debuginfod --format json' >report.json
  assert_json report.json 'any(.gaps[]; .id == "debuginfod" and (.remedy | contains("libdebuginfod1")))'
  rm -r root
}

# This is the way that Debian 13 takes, and it shows that the lists of packages are whole.
test_build_in_a_clean_root() {
  "$TOP/packaging/make-tarball" --clean-root
  check_contents kvmprof-*.tar.gz
}

# Each wrap is turned to a repository in the root that holds Debian's copy of the same release.
serve_wraps_locally() {
  in_root root 'for name in libbpf zycore zydis; do
      cd /$name && git init -q && git add -f . && git -c user.name=a -c user.email=a@b commit -qm Release &&
        sed -i "s|^url.*|url = /$name|; s|^revision.*|revision = $(git rev-parse HEAD)|" \
          /kvmprof/subprojects/$name.wrap || exit
    done'
}

# Red Hat has libiberty's headers in /usr/include itself, and no static libarchive.
lay_out_as_red_hat() {
  mv root/usr/include/libiberty/* root/usr/include
  rm root/usr/lib/x86_64-linux-gnu/libarchive.a
}

# Debian 11 is older than both systems in ways that matter. Its glibc has dlopen() and threads apart,
# its bpftool can neither link nor name an object, and its elfutils has no limit on retries. The
# headers that it lacks are taken from RHEL 9's, which conda-forge's glibc comes with.
bridge_debian_11() {
  local red_hats=$LAB_CACHE/glibc-2.34/conda/x86_64-conda-linux-gnu/sysroot/usr/include
  install /dev/stdin root/usr/local/bin/bpftool <<'END'
#!/bin/sh
[ "$2" != object ] || exec cp "$4" "$3"
cp "$3" "${3%/*}/$5.o" && exec /usr/sbin/bpftool gen skeleton "${3%/*}/$5.o"
END
  cp -rL "$red_hats"/{elf.h,linux,asm-generic} root/usr/include
  cp -rL "$red_hats/asm" root/usr/include/x86_64-linux-gnu
  cp -L "$red_hats/bits/syscall.h" root/usr/include/x86_64-linux-gnu/bits
  echo '#define DEBUGINFOD_RETRY_LIMIT_ENV_VAR "DEBUGINFOD_RETRY_LIMIT"' >>root/usr/include/elfutils/debuginfod.h
  old_environment='LDFLAGS="-ldl -pthread -Wl,-rpath,/conda/lib" PKG_CONFIG_PATH=/glib'
  mkdir root/glib
  cp root/conda/lib/pkgconfig/{glib,gio,gmodule,gmodule-no-export,gobject}-2.0.pc root/glib
}

test_build_with_old_tools() {
  local old_environment
  need_conda
  cp -a "$LAB_CACHE/root-old-tools/root" root
  clone_into_root
  serve_wraps_locally
  lay_out_as_red_hat
  bridge_debian_11
  in_root root "cd /kvmprof && $old_environment $(manual_command docs/building.md 'meson setup') -Dwerror=true \
    -Dbuildtype=plain && $(manual_command docs/building.md 'sudo meson install')" >build.log 2>&1 ||
    fail "$(grep -m40 -A6 -E 'error|ERROR|FAILED' build.log)"
  assert_contains "$(<build.log)" 'glib-2.0 found: YES 2.68'
  assert_matches "$(in_root root kvmprof-agent --version)" '^kvmprof-agent [0-9]'
  assert_main_job kvmprof
  assert_json report.json '.gaps == []'
}
