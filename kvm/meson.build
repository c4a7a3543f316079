wire_sources = files('wire/messages.c', 'wire/qemu-ga.c')

probe_sources = files(
  'probe/access-advice.c',
  'probe/access.c',
  'probe/backlog.c',
  'probe/connect.c',
  'probe/descriptors.c',
  'probe/dialogue.c',
  'probe/exit-counter.c',
  'probe/guest.c',
  'probe/notices.c',
  'probe/probe.c',
  'probe/ram.c',
  'probe/server.c',
)

reader_sources = files(
  'reader/advice.c',
  'reader/agent/agent.c',
  'reader/agent/call.c',
  'reader/agent/informant.c',
  'reader/agent/kernel-fetch.c',
  'reader/agent/program-names.c',
  'reader/ask.c',
  'reader/cache.c',
  'reader/credit.c',
  'reader/disk-meter.c',
  'reader/latencies.c',
  'reader/linux/accounts.c',
  'reader/linux/alarms.c',
  'reader/linux/binary.c',
  'reader/linux/block-layout.c',
  'reader/linux/cgroups.c',
  'reader/linux/counters.c',
  'reader/linux/disk-list.c',
  'reader/linux/files.c',
  'reader/linux/kernel.c',
  'reader/linux/layout.c',
  'reader/linux/module-list.c',
  'reader/linux/module-types.c',
  'reader/linux/module.c',
  'reader/linux/nic-list.c',
  'reader/linux/page-cache.c',
  'reader/linux/paths.c',
  'reader/linux/processes.c',
  'reader/linux/program-layout.c',
  'reader/linux/snapshot.c',
  'reader/linux/sockets.c',
  'reader/linux/task-layout.c',
  'reader/linux/tasks.c',
  'reader/linux/tracker.c',
  'reader/linux/types.c',
  'reader/linux/unwinder.c',
  'reader/linux/view.c',
  'reader/linux/virtio-net.c',
  'reader/lister.c',
  'reader/machine.c',
  'reader/namer.c',
  'reader/net-flow.c',
  'reader/origins.c',
  'reader/other-stacker.c',
  'reader/pe/functions.c',
  'reader/pe/locator.c',
  'reader/pe/module.c',
  'reader/program-stacker.c',
  'reader/program/binary.c',
  'reader/program/body.c',
  'reader/program/dynamic.c',
  'reader/program/eh-frame.c',
  'reader/program/eh-limits.c',
  'reader/program/functions.c',
  'reader/program/go-table.c',
  'reader/program/instructions.c',
  'reader/program/landmarks.c',
  'reader/program/outline.c',
  'reader/program/paged-elf.c',
  'reader/program/pair-table.c',
  'reader/program/plt.c',
  'reader/program/sites.c',
  'reader/program/symbol-table.c',
  'reader/program/walk.c',
  'reader/program/way-out.c',
  'reader/qemu-ga.c',
  'reader/socket-owners.c',
  'reader/stacker.c',
  'reader/surveyor.c',
  'reader/task-stacker.c',
  'reader/vmlinux.c',
  'reader/wait-sampler.c',
  'reader/wait-tally.c',
  'reader/x86/calls.c',
  'reader/x86/candidate.c',
  'reader/x86/code-rule.c',
  'reader/x86/code.c',
  'reader/x86/decoder.c',
  'reader/x86/effects.c',
  'reader/x86/glance.c',
  'reader/x86/halt.c',
  'reader/x86/memory.c',
  'reader/x86/search.c',
  'reader/x86/spaces.c',
)
reader_main = files('reader/main.c')

# kvmprof finds its helpers from its own place, so that an installed tree can be moved.
helpers_dir = get_option('libexecdir') / 'kvmprof'
helpers_from_bindir = helpers_dir
if get_option('bindir').startswith('/')
  helpers_from_bindir = get_option('prefix') / helpers_dir
else
  foreach part : get_option('bindir').split('/')
    helpers_from_bindir = '..' / helpers_from_bindir
  endforeach
endif

subdir('probe/bpf')

wire_lib = static_library('wire', wire_sources, dependencies: core_dep)
probe_lib = static_library(
  'probe',
  probe_sources,
  c_args: '-DKP_HELPERS_FROM_BINDIR="@0@"'.format(helpers_from_bindir),
  dependencies: [core_dep, libbpf_dep],
)
# libbpf only parses the guest's BTF here.
reader_lib = static_library('reader', reader_sources, dependencies: [core_dep, libbpf_dep, zydis_dep])

probe_dep = declare_dependency(link_with: [probe_lib, wire_lib], dependencies: [core_dep, libbpf_dep])
reader_dep = declare_dependency(link_with: [reader_lib, wire_lib], dependencies: [core_dep, libbpf_dep, zydis_dep])
