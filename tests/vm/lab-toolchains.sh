# shellcheck shell=bash disable=SC2034,SC2086,SC2154
# Programs from each compiler and linker, with each option that changes how they are read. It needs
# no lab. Lists of options are split at their spaces on purpose.

prepare() {
  install_packages toolchains
}

readonly LINKERS=(bfd gold lld mold)

# Prints the stack that perf script finds most often, from main on, with no inlined calls.
hottest_by_perf() {
  HOME=$PWD perf script -i profile -F ip,sym --no-inline 2>/dev/null |
    awk -v RS= -F '\n' '{ stack = ""
      for (i = 1; i <= NF && stack !~ /^;main(;|$)/; i++) { split($i, words, " "); stack = ";" words[2] stack }
      print stack }' | sort | uniq -c | sort -n | awk 'END { print $2 }'
}

test_every_instruction_of_every_stub() {
  local linker options
  for linker in "${LINKERS[@]}"; do
    for options in -Wl,-z,lazy -Wl,-z,now '-no-pie -fno-pie'; do
      build_stubs "-fuse-ld=$linker" $options
      assert_stubs_are_whole first second pointed_to
    done
    build_stubs "-fuse-ld=$linker"
    assert_stubs_are_whole chosen
  done
  for options in -Wl,-z,ibtplt -Wl,-z,ibtplt,-z,now -Wl,--no-ld-generated-unwind-info \
    -Wl,-z,ibtplt,--no-ld-generated-unwind-info '-fuse-ld=lld -Wl,-z,force-ibt' \
    '-fuse-ld=lld -Wl,-z,force-ibt,-z,now' '-fuse-ld=lld -Wl,-z,retpolineplt,-z,now' \
    '-fuse-ld=mold -Wl,-z,ibt'; do
    build_stubs -fcf-protection $options 2>&1 | grep -v warning
    assert_stubs_are_whole first second pointed_to chosen
  done
}

# While a stub is first bound, nothing tells how deep the thunk's last instruction lies.
test_lazy_retpoline() {
  build_stubs -fuse-ld=lld -Wl,-z,retpolineplt
  LD_BIND_NOW=1 assert_stubs_are_whole first second pointed_to chosen
  "$SUBJECTS/step-stacks" ./stubs plain | sort -u >stacks
  assert_equal "$(grep -v '^whole;_start;.*;main;call_stubs' stacks)" 'bad-address;.plt'
}

test_stubs_of_static_programs() {
  local options
  for options in "${LINKERS[@]/#/-static -fuse-ld=}" '-static-pie -fuse-ld='{bfd,lld,mold}; do
    compile $options "$SOURCES/stubs.c" "$SOURCES/library.c" -o stubs
    assert_stubs_are_whole chosen
  done
}

test_stub_in_a_perf_data_is_named_as_its_call_is() {
  local linker stub
  for linker in "${LINKERS[@]}"; do
    build_stubs "-fuse-ld=$linker" -no-pie
    stub=$(objdump --disassemble=call_stubs stubs | awk '/\tcall/ && ++n == 2 { print $(NF - 1) }')
    HOME=$PWD perf record -q --buildid-all -e "mem:0x$stub:x" -c 1 --call-graph dwarf -o profile ./stubs
    assert_hottest_stack '^stubs;_start;[^[]*;main;call_stubs;second@plt'
  done
}

test_stub_of_a_cpp_function() {
  gcc -O2 -shared -fPIC -Dsecond=_ZN3app6secondEi "$SOURCES/library.c" -o libstubs.so
  build_stubs -no-pie -Dsecond=_ZN3app6secondEi
  HOME=$PWD perf record -q -c 1 --call-graph dwarf -o profile \
    -e "mem:0x$(objdump -d stubs | awk '/secondEi@plt>:/ { print $1 }'):x" ./stubs
  assert_hottest_stack ';call_stubs;app::second@plt'
}

# assert_foreign_stubs ARCHITECTURE LINKER...: each instruction from a call's target to its jump.
assert_foreign_stubs() {
  local name targets
  echo "$*"
  "${@:2}" library.o -shared -o libstubs.so
  "${@:2}" calls.o libstubs.so -o stubs
  "$1-linux-gnu-objdump" -d --no-show-raw-insn stubs | tr -d : >code
  mapfile -t targets < <(awk '/<_start>$/ { is_in = 1 } is_in && $2 ~ /^(bl|jal|jalr)$/ { print $(NF - 1) }' code)
  for name in first second pointed_to chosen; do
    awk -v start="${targets[0]#*,}" '$1 == start { is_in = 1 } is_in { print $1 }
      is_in && $2 ~ /^(br|jalr|jr)$/ { exit }' code | "$SUBJECTS/describe-code" stubs >described
    assert_equal "$(sort -u described)" "$name@plt 0 link"
    targets=("${targets[@]:1}")
  done
}

# assemble_foreign ARCHITECTURE CALL-INSTRUCTION
assemble_foreign() {
  printf '.globl %s\n.type %s,@function\n%s: ret\n' first{,,} second{,,} pointed_to{,,} |
    "$1-linux-gnu-as" -o library.o
  "$1-linux-gnu-as" -o calls.o <<END
.globl _start, chosen
.type chosen,@gnu_indirect_function
chosen: ret
.size chosen,.-chosen
_start: $2 first; $2 second; $2 pointed_to; $2 chosen
END
}

test_stubs_of_aarch64() {
  local linker
  assemble_foreign aarch64 bl
  for linker in {aarch64-linux-gnu-ld,ld.lld}{,' -z now',' -z force-bti',' -z pac-plt',' -z force-bti -z pac-plt'} \
    aarch64-linux-gnu-ld.gold 'mold -m aarch64linux'; do
    assert_foreign_stubs aarch64 $linker 2>&1 | grep -v warning
    # The PLT's header pushes two registers.
    assert_equal "$(awk '$2 == "stp" { getline; print $1 }' code | "$SUBJECTS/describe-code" stubs)" '.plt 16 link'
  done
}

test_stubs_of_riscv64() {
  local linker
  assemble_foreign riscv64 call
  for linker in riscv64-linux-gnu-ld ld.lld 'mold -m elf64lriscv'; do
    assert_foreign_stubs riscv64 $linker
  done
}

test_layouts_agree_with_perf() {
  local options
  for options in "${LINKERS[@]/#/-fuse-ld=}" "${LINKERS[@]/#/-no-pie -fuse-ld=}" \
    -Wl,-z,{,no}separate-code -Wl,-z,max-page-size=0x200000{,',-z,noseparate-code'} \
    '-no-pie -Wl,-Ttext-segment=0x10000000' -static-pie -flto -Wl,--emit-relocs \
    -Wl,-z,pack-relative-relocs -fno-plt; do
    build_chain -Wl,--build-id $options
    record_chain
    assert_chain_is_whole
    assert_equal "$(hottest_by_perf)" ';main;relay;grind'
  done
}

test_other_layouts() {
  local options
  for options in "${LINKERS[@]/#/-static -fuse-ld=}" -Wl,--no-eh-frame-hdr \
    '-fuse-ld=lld -Wl,'{--no-rosegment,-z\,separate-loadable-segments,-z\,max-page-size=0x200000,--icf=all} \
    '-fuse-ld=mold -Wl,'{-z\,separate-code,-z\,max-page-size=0x200000} '-fuse-ld=gold -Wl,--rosegment' \
    -mcmodel=large -fsplit-stack -fpatchable-function-entry=8,4 -mindirect-branch=thunk; do
    build_chain -Wl,--build-id $options
    record_chain
    assert_chain_is_whole
  done
}

test_unwind_tables_only_in_debug_frame() {
  local options
  for options in "${LINKERS[@]/#/-ffunction-sections -Wl,--gc-sections -fuse-ld=}" -static -gdwarf64 \
    '-gdwarf64 -fno-dwarf2-cfi-asm' -Wl,--compress-debug-sections={zlib,zlib-gnu,zstd}; do
    build_chain -fno-asynchronous-unwind-tables $options
    record_chain
    assert_chain_is_whole
  done
  objcopy --only-keep-debug chain debug
  objcopy --strip-all --add-gnu-debuglink=debug chain
  record_chain
  assert_chain_is_whole

  build_stubs -g -fno-asynchronous-unwind-tables
  assert_stubs_are_whole first
}

test_recording_reads_debug_frame() {
  build_subject -fno-asynchronous-unwind-tables -Wl,--compress-debug-sections=zstd
  start_subject signal ./known-chain
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  assert_at_least "$(percent cpu.folded "$TO_MAIN;.*;on_signal;outer;inner;" ';spin[; ]')" 99
}

test_go() {
  GOCACHE=$PWD/cache go build -o chain "$SOURCES/chain.go"
  record_chain
  assert_hottest_stack '^chain;runtime.goexit[.a-z0-9]*;runtime.main;main.main;main.relay;main.grind'
}

test_build_ids_of_any_length() {
  local style
  for style in 0xab 0x0123456789abcdef md5 uuid sha1 "0x$(printf '%.0sc3' {1..32})" "0x$(printf '%.0sd4' {1..64})"; do
    rm -rf root .debug
    build_chain "-Wl,--build-id=$style"
    objcopy --only-keep-debug chain debug
    strip chain
    install_by_id root debug "$([[ $style != 0x* ]] || echo "${style#0x}")"
    record_chain --buildid-mmap
    assert_chain_is_whole --symfs root
    record_chain
    assert_chain_is_whole --symfs root
  done
  for style in none "0x$(printf '%.0se5' {1..200})"; do
    build_chain "-Wl,--build-id=$style"
    objcopy --only-keep-debug chain debug
    objcopy --strip-all --add-gnu-debuglink=debug chain
    record_chain
    assert_chain_is_whole
  done
}

test_symfs_of_debug_files_only_and_no_recorded_build_ids() {
  build_chain
  objcopy --only-keep-debug chain debug
  strip chain
  install_by_id root debug
  record_chain --no-buildid
  assert_hottest_stack ';main;relay;grind;churn' --symfs root
}

test_long_build_id_in_the_cache_of_perf() {
  build_chain "-Wl,--build-id=0x$(printf '%.0sc3' {1..32})"
  record_chain
  rm chain
  HOME=$PWD assert_chain_is_whole
}

test_no_section_headers() {
  build_chain
  objcopy --only-keep-debug chain debug
  llvm-objcopy --strip-sections chain
  record_chain --buildid-mmap
  assert_hottest_stack '^chain;_start;[^[]*(;chain\+0x[0-9a-f]+){3}'
  assert_contains "$(kvmprof report profile)" "$(build_id_of debug)"
  install_by_id root debug
  assert_chain_is_whole --symfs root
}

test_cold_part_and_merged_functions() {
  local linker
  build_chain -DCOLD
  record_chain
  assert_hottest_stack '^chain;_start;[^[]*;main;relay;grind.cold;churn'
  for linker in gold lld mold; do
    build_chain -Os -DTWIN -fno-ipa-icf -ffunction-sections "-fuse-ld=$linker" -Wl,--icf=all
    record_chain
    assert_hottest_stack '^chain;_start;[^[]*;main;relay;grind;churn'
    assert_lacks "$(<cpu.folded)" twin
  done
}

test_symbol_versions() {
  echo 'VERSION_1 { global: *; };' >versions
  gcc -O2 -shared -fPIC -Wl,--version-script=versions "$SOURCES/library.c" -o libstubs.so
  build_stubs
  assert_stubs_are_whole first second
  assert_matches "$(grep ';second$' stacks)" ';call_stubs;second$'
}

test_lines_with_each_option() {
  local options
  for options in -gdwarf-{2,3,4,5} -g1 -g3 -gdwarf64 -gz=zlib -flto -O3 -Os -fdebug-types-section \
    -freorder-blocks-and-partition "${LINKERS[@]/#/-ffunction-sections -Wl,--gc-sections -fuse-ld=}"; do
    build_library $options
    ask_llvm
    assert_llvm_agrees
  done
  for options in -gdwarf-{4,5} -gline-tables-only -gdwarf64 '-fuse-ld=lld -flto'{,=thin}; do
    compiler=clang build_library $options
    ask_llvm
    assert_llvm_agrees
  done
}

test_compressed_sections() {
  local method
  build_library
  ask_llvm
  mv library.so plain.so
  for method in zlib zlib-gnu zstd; do
    objcopy "--compress-debug-sections=$method" plain.so library.so
    assert_llvm_agrees
  done
  build_library -fuse-ld=mold -Wl,--compress-debug-sections=zstd
  ask_llvm
  assert_llvm_agrees
}

test_split_dwarf_of_each_kind() {
  local compiler version options
  for compiler in gcc clang; do
    for version in 4 5; do
      for options in '' -ffunction-sections -fdebug-types-section -gdwarf64; do
        # The code is the same without the split, and LLVM reads that in every case.
        build_library "-gdwarf-$version" $options
        ask_llvm
        build_library "-gdwarf-$version" -gsplit-dwarf $options
        assert_llvm_agrees
        # Neither packer takes DWARF64, nor LLVM's gcc's types.
        [[ $options != -gdwarf64 && $options != -fdebug-types-section ]] || continue
        llvm-dwp ./*.dwo -o by-llvm
        [[ $version == 5 ]] || dwp ./*.dwo -o by-gnu
        rm ./*.dwo
        mv by-llvm library.so.dwp
        assert_llvm_agrees
        [[ $version == 5 ]] || mv by-gnu library.so.dwp
        objcopy --compress-debug-sections=zstd library.so.dwp
        assert_llvm_agrees
      done
    done
  done
}

test_split_dwarf_that_keeps_inlined_calls_in_the_program() {
  local compiler=clang
  build_library -gdwarf-5
  ask_llvm
  build_library -gdwarf-5 -gsplit-dwarf -fsplit-dwarf-inlining
  assert_llvm_agrees

  build_chain -gdwarf-4 -gsplit-dwarf -fsplit-dwarf-inlining
  record_chain
  assert_debug_gap -fsplit-dwarf-inlining -gdwarf-5
}

test_what_cannot_be_read_is_said() {
  local offset
  build_chain -Wl,--compress-debug-sections=zstd
  record_chain
  offset=$(objdump -h chain | awk '$2 == ".debug_info" { print $6 }')
  printf '\x7f' | dd of=chain bs=1 seek=$((16#$offset)) conv=notrunc status=none
  assert_hottest_stack ';main;relay;grind'
  assert_debug_gap 'neither zlib nor zstd' 'again'

  build_chain
  cp chain twin
  dwz --multifile "$PWD/shared" chain twin
  record_chain
  objcopy --compress-debug-sections=zstd shared
  assert_chain_is_whole
  rm shared
  assert_debug_gap "$PWD/shared, which is missing" '--symfs'

  build_chain
  cp chain twin
  dwz --dwarf-5 --multifile shared chain twin
  record_chain
  assert_debug_gap .debug_sup --dwarf-5
}
