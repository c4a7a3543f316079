# shellcheck shell=bash disable=SC2034
# The perf that kvmprof is compared with.

# The newest perf in Debian's archive is this suite's, and needs the libraries of the suite's release.
NEWEST_PERF_SUITE=trixie-backports

unpack_newest_perf() {
  local release=${NEWEST_PERF_SUITE%-*} libraries
  mapfile -t libraries < <(suite_apt "$release" apt-get --simulate --no-install-recommends install \
    linux-perf libbabeltrace2-0 | awk '$1 == "Inst" && $2 ~ /^(lib|zlib)/ { print $2 }')
  unpack_packages "$release" "${libraries[@]}"
  unpack_packages "$NEWEST_PERF_SUITE" linux-perf
}

# choose_perf installed|newest: sets the lists PERF, PERF_RECORD and PERF_REPORT.
choose_perf() {
  local root libraries
  PERF=(perf)
  if [[ $1 == newest ]]; then
    root=$(cached "perf-$NEWEST_PERF_SUITE" unpack_newest_perf)
    libraries=$root/usr/lib/x86_64-linux-gnu
    PERF=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$root/usr/bin/perf")
  fi
  PERF_RECORD=("${PERF[@]}" record -N -e cpu-clock --call-graph dwarf)
  PERF_REPORT=("${PERF[@]}" report --stdio --no-inline)
  "${PERF[@]}" --version
}

# has_perf_spun ITS-MESSAGES N-SAMPLES: once a thread of its target has ended, perf 6.1 is woken
# without end. A sound run is woken far less than once for each sample.
has_perf_spun() {
  local n_wakeups
  n_wakeups=$(sed -n 's/.*Woken up \([0-9]*\) times.*/\1/p' "$1")
  [[ -n $n_wakeups ]] || die "perf has not said how often it was woken: $(<"$1")"
  ((n_wakeups > $2 + 100))
}
