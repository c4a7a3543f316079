# shellcheck shell=bash
# Drives a program in a real terminal: a tmux server of the test's own.

terminal() {
  # A socket's path must be short, and the working directory is the test's own.
  LC_ALL=C.UTF-8 tmux -f /dev/null -S terminal.socket "$@"
}

# open_terminal COMMAND: 80 by 24. Once COMMAND ends, the screen shows "status N".
open_terminal() {
  terminal new-session -d -x 80 -y 24 "$1; echo status \$?; read -r _"
}

close_terminal() {
  [[ ! -S $WORK/terminal.socket ]] || terminal kill-server || true
}

press() {
  terminal send-keys "$@"
}

# screen_shows REGEX: the screen's lines are joined by "|".
screen_shows() {
  terminal capture-pane -p >screen.txt
  paste -sd'|' screen.txt | grep -qE -- "$1"
}

assert_screen() {
  eventually screen_shows "$1" || fail "the screen never matched '$1'; it shows:"$'\n'"$(<screen.txt)"
}
