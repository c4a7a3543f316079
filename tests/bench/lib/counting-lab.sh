# shellcheck shell=bash disable=SC2034,SC2016
# The lab on a clock that counts instructions. A nanosecond there is one instruction, on any machine.

lab=$LAB_SOURCE/lab
folder=$LAB_DIR/bench
export LAB_TIMEOUT=1200

start_counting_lab() {
  trap host_down EXIT
  "$lab" up --cpus 1 --clock instructions
  mkdir -p "$folder"
  cd "$folder" || exit
  rm -f figures
}

# in_lab SCRIPT ARGUMENT...: runs it on the lab's host, in a folder that both sides see.
in_lab() {
  "$lab" host bash -c "cd ${folder@Q}; $1" bash "${@:2}"
}

# start_recorder COMMAND: returns once it is recording. Its start would be slow beside a load.
start_recorder() {
  rm -f messages
  in_lab "echo \$\$ >pid; exec $1 >out 2>messages" &
  [[ $1 != *kvmprof* ]] || await 600 grep -qs Recording messages
}

stop_recorder() {
  in_lab 'kill -INT $(cat pid)'
  wait || true
}
