# shellcheck shell=bash disable=SC2154,SC2016
# Where results go, and what they may replace.

readonly SAVED=$TOP/tests/unit/data/format-1.kvmprof

test_outputs_lose_nothing() {
  echo precious >kept
  ln -s kept link
  assert_error 1 "Can't write 'none/profile': No such file or directory; give another" \
    --pid $$ -o none/profile
  assert_error 1 'it is a symbolic link' --pid $$ -o link
  assert_error 2 'would overwrite the profile' report kept -o link
  assert_equal "$(<kept)" precious
}

test_outputs_are_the_callers_alone() {
  ((EUID == 0)) || skip 'needs root'
  start_subject split
  echo precious >kept
  ln -s kept linked.html
  SUDO_UID=1234 SUDO_GID=56 kvmprof --duration 0.2 -o linked --pid "$subject" 2>messages
  assert_contains "$(<messages)" 'No page is saved'

  # Another user has got in first, and keeps a way to each file.
  install -m 666 -o 99 /dev/null profile
  install -m 666 -o 99 /dev/null profile.html
  ln profile spy
  ln profile.html spy.html
  SUDO_UID=1234 SUDO_GID=56 kvmprof --duration 0.2 -o profile --pid "$subject"
  SUDO_UID=1234 SUDO_GID=56 kvmprof report profile --format pprof -o export
  assert_equal "$(stat -c %a:%u:%g linked profile profile.html export | sort -u)" 600:1234:56
  assert_equal "$(cat kept spy spy.html)" precious
}

test_default_names_never_collide() {
  start_subject split
  kvmprof --duration 0.2 --pid "$subject" &
  kvmprof --duration 0.2 --pid "$subject"
  wait $!
  assert_equal "$(stat -c '%a %n' ./* | grep -cE '^600 ./known-chain-[0-9]{8}-[0-9-]+\.kvmprof$')" 2
}

# Those two may well start in different seconds, so here every second's name is taken.
test_default_name_that_is_taken_gets_a_number() {
  local second
  start_subject split
  for ((second = EPOCHSECONDS; second < EPOCHSECONDS + time_limit; second++)); do
    echo precious >"$(printf 'known-chain-%(%Y%m%d-%H%M%S)T.kvmprof' "$second")"
  done
  assert_status 0 kvmprof record --duration 0.2 --pid "$subject"
  assert_matches "$(grep -L precious ./*)" '^\./known-chain-[0-9]{8}-[0-9]{6}-2\.kvmprof$'
  assert_equal "$(grep -L precious ./* | wc -l)" 1 "the number of files written"
}

test_only_a_result_of_the_same_kind_is_replaced() {
  local file format
  qemu-img create -q -f qcow2 disk.qcow2 1M
  qemu-img create -q -f vmdk -o subformat=monolithicFlat disk.vmdk 1M
  truncate --size 1M disk.raw
  { seq 100000 && head -c 512 /dev/zero; } >text-at-first.raw
  gzip <disk.qcow2 >archive.gz
  echo precious >notes
  mkfifo pipe
  sha256sum disk.* text-at-first.raw archive.gz notes >sums
  for file in disk.* text-at-first.raw archive.gz; do
    assert_error 1 'it exists, and is not a kvmprof profile' record --pid $$ -o "$file"
    for format in text json folded html pprof firefox; do
      assert_error 1 'it exists, and is not' report "$SAVED" --format "$format" -o "$file"
    done
    assert_error 1 'it exists, and is not' diff "$SAVED" "$SAVED" -o "$file"
  done
  assert_error 1 'it exists, and is not' record --pid $$ -o notes
  assert_error 1 'it exists, and is not' report "$SAVED" --format html -o notes
  assert_error 1 'it is not a regular file' record --pid $$ -o pipe
  sha256sum --check --quiet sums

  for format in text json folded html pprof firefox; do
    touch "export.$format"
    kvmprof report "$SAVED" --format "$format" --role vcpu -o "export.$format"
    kvmprof report "$SAVED" --format "$format" -o "export.$format"
    kvmprof report "$SAVED" --format "$format" | cmp - "export.$format"
  done
}

test_report_replaces_none_of_its_inputs() {
  cp "$SAVED" one
  cp "$SAVED" two
  ln one alias
  printf 'ffffffff81000000 T _text\nffffffff81000400 T _etext\n' | tee list >list.copy
  assert_error 2 'would overwrite' report one -o alias
  assert_error 2 'would overwrite' diff one two -o two
  assert_error 2 'would overwrite' report one --kallsyms list -o ./list
  assert_error 1 'it exists, and is not' report one -o two
  cmp one "$SAVED" && cmp two "$SAVED" && cmp list list.copy
}

test_page_replaces_only_a_page() {
  start_subject split
  echo '<html>precious' >profile.html
  assert_status 0 kvmprof --pid "$subject" --duration 0.2 -o profile
  assert_contains "$stderr" 'No page is saved'
  assert_equal "$(<profile.html)" '<html>precious'
}

test_replaced_profile_is_kept() {
  start_subject split
  cp "$SAVED" profile
  assert_error 1 'There is no process' --pid 2147483647 -o profile
  assert_status 1 kvmprof -o profile -- qemu-system-x86_64 -no-such-option
  cmp profile "$SAVED"
  assert_equal "$(ls)" profile 'what was left behind'

  assert_status 0 kvmprof record --pid "$subject" --duration 0.2 -o profile
  cmp profile.old "$SAVED"
  assert_json <(kvmprof report profile --format json) '.target.name == "known-chain"'

  echo precious >profile.old
  assert_error 1 "Can't write 'profile.old': it exists" record --pid "$subject" -o profile
  assert_equal "$(<profile.old)" precious
}

test_two_recordings_never_share_a_file() {
  start_subject split
  launch_recorder kvmprof record --pid "$subject" -o profile
  assert_error 1 'another recording or a VM is using it' record --pid $$ -o profile
  await_recording has_stack ';spin '
  finish_recording
  assert_stack ';spin '
}

# It looks like an earlier result, and only QEMU's lock tells that it isn't.
test_image_of_a_running_vm_is_never_replaced() {
  seq 10000 | tee image >copy
  start_qemu holder -drive file=image,format=raw,if=virtio -S
  assert_error 1 'a VM is using it' report "$SAVED" -o image
  cmp image copy
}

# Another writer takes a little more room for each chunk, as a VM's image would.
test_recording_ends_while_there_is_room() {
  ((EUID == 0)) || skip 'needs root'
  start_subject split
  mkdir small
  assert_status 0 unshare --mount bash -ec 'mount -t tmpfs -o size=1m small small
    kvmprof record --pid "$0" -o small/profile &
    until [[ -s small/profile ]]; do sleep 0.1; done
    fallocate -l $(($(df -B1 --output=avail small | tail -1) - 40960)) small/image
    wait $!
    cp small/profile .
    df -k --output=avail small | tail -1 >room
    ! kvmprof record --pid "$0" -o small/second 2>refusal' "$subject"
  assert_contains "$stderr" 'has room left'
  assert_at_least "$(xargs <room)" 16 'the room left, in KiB,'
  assert_contains "$(<refusal)" 'its file system has only'
  read_profile
  assert_json report.json '.facts["recording.ended_by"] == "disk-full" and
    all(.gaps[]; .id != "file-unfinished")'
}
