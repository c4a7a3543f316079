agent_server_sources = files('content.c', 'programs.c', 'reply.c', 'server.c')
agent_sources = files('encryption.c', 'main.c', 'serial.c', 'vsock.c')

# libarchive's pkg-config file would also ask for what only its archive formats need.
static_archive_dep = cc.find_library('archive', static: true, required: false)

if static_archive_dep.found()
  agent_deps = [static_archive_dep, cc.find_library('bz2', static: true)]
  foreach library : ['glib-2.0', 'libelf', 'liblz4', 'liblzma', 'libzstd', 'zlib']
    agent_deps += dependency(library, static: true)
  endforeach

  # GLib can look users up, which in a static program needs the shared libc it was built with. The
  # agent never does, so those calls are cut off, and the linker's warnings with them.
  agent_link_args = ['-static', '-Wl,--gc-sections']
  foreach function : ['getpwnam_r', 'getpwuid', 'getpwuid_r']
    agent_link_args += '-Wl,--wrap=@0@,--defsym=__wrap_@0@=abort'.format(function)
  endforeach

  if not cc.has_function('elf_end', dependencies: agent_deps, args: '-static')
    agent_sources += files('libelf-mend.c')
  endif
else
  # RHEL and Fedora ship few static libraries, so an agent built there suits only guests like its host.
  agent_deps = [glib_dep, compression_deps, dependency('libelf')]
  agent_link_args = []
endif

kvmprof_agent = executable(
  'kvmprof-agent',
  [agent_sources, agent_server_sources, arch_sources, base_sources, elf_sources, protocol_sources],
  include_directories: top_inc,
  dependencies: agent_deps,
  link_args: agent_link_args,
  override_options: ['b_sanitize=none'],
  install: true,
)

foreach file, folder : {
  'kvmprof-agent.service.in': 'lib/systemd/system',
  '60-kvmprof-agent.rules.in': 'lib/udev/rules.d',
}
  configure_file(
    input: file,
    output: '@BASENAME@',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: folder,
  )
endforeach
