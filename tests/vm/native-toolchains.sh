# shellcheck shell=bash
# A few of the ways to build a program. The group `toolchains` has the rest.

test_stubs_of_linkers_that_write_no_table_for_them() {
  local linker
  for linker in lld mold; do
    build_stubs "-fuse-ld=$linker"
    assert_stubs_are_whole first second pointed_to chosen
  done
}

test_unwind_tables_only_in_a_debug_file_with_zstd_and_a_long_build_id() {
  build_chain -fno-asynchronous-unwind-tables -ffunction-sections -Wl,--gc-sections \
    "-Wl,--build-id=0x$(printf '%.0sa1b2' {1..16})"
  objcopy --only-keep-debug --compress-debug-sections=zstd chain debug
  strip chain
  record_chain
  assert_hottest_stack '^chain;\[stack cut: no-unwind-info\];chain\+0x[0-9a-f]+'
  install_by_id root debug
  assert_chain_is_whole --symfs root
}

test_split_dwarf() {
  build_library
  ask_llvm
  build_library -gsplit-dwarf
  assert_llvm_agrees
  llvm-dwp ./*.dwo -o library.so.dwp
  rm ./*.dwo
  assert_llvm_agrees
}

test_split_dwarf_of_another_build_is_refused_with_a_remedy() {
  build_chain -gsplit-dwarf
  record_chain
  assert_chain_is_whole
  mkdir root
  mv chain.dwo root
  assert_chain_is_whole --symfs root

  mv chain recorded
  build_chain -gsplit-dwarf -Dchurn=other
  mv recorded chain
  assert_hottest_stack ';main;relay;grind'
  assert_debug_gap 'chain.dwo is missing or of another build' '.dwp file'
}
