kvm_sources = files(
  'access.c',
  'agent/client.c',
  'agent/connect.c',
  'agent/qemu-ga.c',
  'exit-reasons.c',
  'guest.c',
  'reader/advice.c',
  'reader/broker.c',
  'reader/link.c',
  'reader/messages.c',
  'reader/namer.c',
  'reader/process.c',
  'reader/programs.c',
  'reader/reader.c',
  'reader/sandbox.c',
  'reader/source-agent.c',
  'reader/source-files.c',
  'reader/source-memory.c',
  'reader/source-qemu-ga.c',
  'reader/source.c',
  'reader/stack-advice.c',
  'reader/stacker.c',
  'reader/vmlinux.c',
)
kvm_deps = [core_dep, dependency('libelf'), dependency('libseccomp')]

subdir('bpf')
subdir('kernel')
subdir('memory')

kvm_lib = static_library('kvm', kvm_sources, dependencies: kvm_deps)
kvm_dep = declare_dependency(link_with: kvm_lib, dependencies: kvm_deps)
