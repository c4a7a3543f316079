# shellcheck shell=bash disable=SC2154,SC2016
# What a user is told: --help, the man pages, the manual's error messages, and completion.

list_subcommands() {
  kvmprof --help | sed -n 's/^  kvmprof \([a-z]\+\) .*/\1/p'
}

# assert_page_covers PAGE HELP-TEXT
assert_page_covers() {
  local option options
  MANWIDTH=200 LC_ALL=C man --warnings --local-file "$TOP/docs/man/$1" >page 2>warnings
  assert_equal "$(<warnings)" ''
  assert_equal "$(grep -E '^(EXAMPLES|OPTIONS)' page | xargs)" 'EXAMPLES OPTIONS'
  options=$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\1\2/p' <<<"$2")
  assert_contains "$options" --help
  while read -r option; do
    assert_matches "$(<page)" " $option( |$)"
  done <<<"$options"
}

test_man_pages_cover_every_option() {
  local subcommand
  assert_equal "$(list_subcommands | xargs)" 'record report annotate diff archive top ps list doctor'
  for subcommand in $(list_subcommands); do
    assert_status 0 kvmprof "$subcommand" --help
    assert_contains "$stdout" "kvmprof $subcommand [OPTION"
    assert_page_covers kvmprof.1 "$stdout"
  done
  assert_page_covers kvmprof-agent.8 "$("$BUILD_DIR/guest-agent/kvmprof-agent" --help)"
}

# A heading's "…" stands for what varies.
test_troubleshooting_quotes_real_messages() {
  local part parts
  parts=$(sed -n 's/^### //p' "$TOP/docs/troubleshooting.md" | sed 's/ \?… \?/\n/g')
  assert_at_least "$(wc -l <<<"$parts")" 10
  while read -r part; do
    grep -qaF -- "$part" "$BUILD_DIR"/host/kvmprof{,-reader} || fail "kvmprof never says: $part"
  done <<<"$parts"
}

# assert_completes TYPED RESULT-REGEX
assert_completes() {
  press C-u C-l
  press -l -- "$1"
  press Tab
  assert_screen "^ready> $2"
}

# libvirt's test driver serves real virsh these domains.
assert_shell_completes() {
  local name
  for name in webserver 'odd$(touch hacked)'; do
    echo "<domain type='test'><name>$name</name><memory>8</memory><os><type>hvm</type></os></domain>"
  done | sed '1i<node>' | sed '$a</node>' >node.xml
  touch slow.kvmprof
  open_terminal "LIBVIRT_DEFAULT_URI=test://$WORK/node.xml $1"
  assert_screen 'ready>'
  assert_completes 'kvmprof doc' 'kvmprof doctor'
  assert_completes 'kvmprof doctor --se' 'kvmprof doctor --self-test'
  assert_completes 'kvmprof --domain w' 'kvmprof --domain webserver'
  assert_completes 'kvmprof top --domain=w' 'kvmprof top --domain=webserver'
  assert_completes 'kvmprof record --domain o' 'kvmprof record --domain odd\\\$\\\(touch\\ hacked\\\)'
  assert_completes 'kvmprof top -c test:///default --domain t' '.* --domain test'
  assert_completes 'kvmprof record --guest-sy' 'kvmprof record --guest-symbols'
  assert_completes 'kvmprof report --format pp' 'kvmprof report --format pprof'
  assert_completes 'kvmprof report sl' 'kvmprof report slow.kvmprof'
  assert_status 1 test -e hacked
}

test_bash_completion() {
  printf '. %q\n' /usr/share/bash-completion/bash_completion \
    "$TOP/host/cli/completion/kvmprof.bash" >bashrc
  printf '%s\n' "PS1='ready> ' HISTFILE= PATH=${PATH@Q}" >>bashrc
  assert_shell_completes 'bash --rcfile bashrc'
}

test_zsh_completion() {
  printf '%s\n' "fpath=(${TOP@Q}/host/cli/completion \$fpath)" 'autoload compinit; compinit -u -D' \
    "bindkey -e; PS1='ready> ' PATH=${PATH@Q}" >.zshrc
  assert_shell_completes "ZDOTDIR=$WORK zsh --no-globalrcs"
}
