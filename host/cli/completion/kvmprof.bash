# shellcheck shell=bash
# Completion for kvmprof. Subcommands, options and their values are read from its --help.

# Offers the lines of stdin that start with $cur. compgen would expand a name such as $(reboot).
_kvmprof_offer() {
  local line
  while IFS= read -r line; do
    [[ -z $line || $line != "$cur"* ]] || COMPREPLY+=("$(printf %q "$line")")
  done
}

_kvmprof_domains() {
  local uri=${LIBVIRT_DEFAULT_URI:-qemu:///system} i
  for ((i = 1; i < cword - 1; i++)); do
    case ${words[i]} in
      -c | --connect) uri=${words[i + 1]} ;;
      --connect=*) uri=${words[i]#*=} ;;
    esac
  done
  virsh --quiet --readonly --connect "$uri" list --name 2>/dev/null
  find /run/qemu-server -name '*.pid' -printf '%f\n' 2>/dev/null | sed 's/\.pid$//'
}

# _kvmprof_value HELP-LINE
_kvmprof_value() {
  case $1 in
    *'=NAME|UUID|ID '*) _kvmprof_offer < <(_kvmprof_domains) ;;
    *'=URI '*)
      _kvmprof_offer <<<$'qemu:///system\nqemu:///session'
      __ltrim_colon_completions "$cur"
      ;;
    *'=PID '*) _kvmprof_offer < <(pgrep '^(qemu|kvm$)') ;;
    *'=FILE '*) _filedir ;;
    *'=DIR '*) _filedir -d ;;
    *=FORMAT* | *=VIEW* | *=ROLE* | *=HOW* | *=FROM\ * | *=KEY*)
      _kvmprof_offer < <(grep -oE '([a-z-]+, )*[a-z-]+ or [a-z-]+$' <<<"$1" | sed 's/, \| or /\n/g')
      ;;
  esac
}

_kvmprof() {
  # shellcheck disable=SC2034 # _init_completion sets it.
  local cur prev words cword split subcommand=record help line i
  _init_completion -s -n : || return
  for ((i = 1; i < cword; i++)); do
    if [[ ${words[i]} == -- ]]; then
      _filedir
      return
    fi
  done
  if [[ $cword == 1 && ${words[1]} != -* ]]; then
    _kvmprof_offer < <(kvmprof --help | sed -n 's/^  kvmprof \([a-z]\+\) .*/\1/p')
    return
  fi

  [[ ${words[1]} == -* ]] || subcommand=${words[1]}
  help=$(kvmprof "$subcommand" --help 2>/dev/null)
  if [[ $prev =~ ^-[-a-zA-Z]+$ ]] && line=$(grep -E -- "^  (-., )?$prev(, --[a-z]+)?=" <<<"$help"); then
    _kvmprof_value "$line"
  elif [[ $cur != -* && $subcommand =~ ^(report|annotate|diff|archive)$ ]]; then
    _filedir
  else
    _kvmprof_offer < <(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
  fi
}

complete -F _kvmprof kvmprof
