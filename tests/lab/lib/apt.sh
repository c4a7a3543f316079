# shellcheck shell=bash
# Debian packages: installing tools, and unpacking what must not be installed.

as_root() {
  ((EUID == 0)) || command -v sudo >/dev/null || die "this needs root, and there is no sudo; run it as root"
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# announce_download WHAT...: a test may not download, since that would count against its time limit.
announce_download() {
  [[ ! -v LAB_OFFLINE ]] || die "a test is $*; do that in its file's prepare()"
  say "$@"
}

# Prints the names of the installed packages, and those that they stand in for.
list_installed() {
  # shellcheck disable=SC2016 # dpkg expands these.
  dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' | tr -s ' ,' '\n'
}

# install_packages LIST...: installs whatever is missing of tests/packages/LIST.txt.
install_packages() {
  local list package installed missing=()
  command -v apt-get >/dev/null || die "this needs Debian 12 or 13; docs/building.md has other ways"
  installed=$'\n'$(list_installed)$'\n'
  for list; do
    for package in $(read_list "$TOP/tests/packages/$list.txt"); do
      [[ $installed == *$'\n'"$package"$'\n'* ]] || missing+=("$package")
    done
  done
  if ((${#missing[@]} > 0)); then
    announce_download "installing ${missing[*]}"
    as_root "$LAB_SOURCE/install-quietly" "${missing[@]}"
  fi
}

# archive_of SUITE: prints the address from which this machine's apt takes SUITE, if it does.
archive_of() {
  # shellcheck disable=SC2016 # apt expands this.
  local query=(apt-get indextargets --format '$(REPO_URI)' "Release: $1" 'Component: main')
  # Other people's archives use Debian's suite names too, but only a fetched index tells its origin.
  { "${query[@]}" 'Origin: Debian' && "${query[@]}" --no-release-info; } | sed -n 1p
}

# Prints the address of the archive that this machine's own Debian comes from. It has the others too.
debian_archive() {
  local suite
  for suite in "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" stable oldstable; do
    archive_of "$suite" | grep . && return
  done
  die "apt has no source for this machine's Debian; add one, and run apt-get update"
}

# suite_sources SUITE ARCHITECTURE
suite_sources() {
  local suite=$1 kind='deb [target=Packages]' archive security
  [[ $2 != source ]] || kind=deb-src
  archive=$(debian_archive)
  security=$(archive_of "$suite-security")
  echo "$kind $archive $suite main"
  [[ -z $security ]] || echo "$kind $security $suite-security main"
}

# suite_apt SUITE PROGRAM ARGUMENT...: runs an apt program on a private index of SUITE, which
# lies in the working directory. The machine's own sources and indexes stay as they are.
# SUITE is of amd64, unless it is followed by another architecture, as in trixie:arm64, or by :source.
suite_apt() {
  local suite=${1%:*} architecture=amd64 program=$2 index=$PWD/apt
  [[ $1 != *:* ]] || architecture=${1#*:}
  shift 2
  local options=(-qq -o "Dir::Etc::SourceList=$index/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$index/lists" -o "Dir::Cache=$index" -o Dir::State::Status=/dev/null
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o Acquire::Languages=none -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")
  if [[ ! -d $index ]]; then
    mkdir -p "$index/lists/partial"
    suite_sources "$suite" "$architecture" >"$index/sources.list"
    apt-get "${options[@]}" --error-on=any update >&2
  fi
  "$program" "${options[@]}" "$@"
}

# unpack_packages SUITE PACKAGE...: unpacks packages into the working directory.
unpack_packages() {
  local suite=$1 file
  shift
  announce_download "fetching ${*:1:5}${6:+ and more} from $suite"
  suite_apt "$suite" apt-get download "$@"
  for file in ./*.deb; do
    dpkg-deb --extract "$file" .
  done
  rm -r ./*.deb apt
}

# unpack_source SUITE PACKAGE FOLDER: replaces FOLDER with that source package, as Debian patches it.
unpack_source() (
  announce_download "fetching the source of $2 from $1"
  rm -rf "$3" "$3.part"
  mkdir -p "$3.part" && cd "$3.part" || exit
  suite_apt "$1:source" apt-get source --download-only "$2" >&2
  dpkg-source -q --no-check --extract ./*.dsc source
  mv source "$3"
  rm -r "$3.part"
)

# Installs tests/js/package.json. Debian's Node.js would replace any other, so it comes only if needed.
install_node_packages() {
  local stamp=$TOP/tests/js/node_modules/.package-lock.json
  command -v npm >/dev/null || install_packages node
  [[ ! $stamp -nt $TOP/tests/js/package-lock.json ]] || return 0
  announce_download "installing the page's tools with npm"
  npm --prefix "$TOP/tests/js" ci --loglevel error >&2
}
