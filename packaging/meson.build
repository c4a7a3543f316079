# The tarball's programs hold every library but glibc and libgcc, and export none of them. So the host's
# libvirt gets the host's GLib and libxml2, and no child or capability depends on a search path.
tarball_dep = declare_dependency(
  sources: 'stand-ins.c',
  compile_args: '-DKP_MAGIC_DATABASE="/usr/lib/file/magic.mgc"',
  # ICU is written in C++.
  dependencies: cc.find_library('stdc++', static: true),
  # Code that nothing calls is dropped, and with it libstdc++'s need for glibc 2.36.
  link_args: ['-Wl,--gc-sections', '-Wl,--wrap=magic_load'],
)
