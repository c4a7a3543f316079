# shellcheck shell=bash
# Building the project, for the scripts that must work on a bare machine.

# build_project FOLDER [MESON-OPTION...]: speaks only if it fails.
build_project() {
  local folder=$1 again=() log
  shift
  [[ ! -e $folder/build.ninja ]] || again=(--reconfigure)
  log=$({ meson setup "${again[@]}" "$@" "$folder" "$TOP" && meson compile -C "$folder"; } 2>&1) &&
    return
  tail -n 60 <<<"$log" >&2
  return 1
}
