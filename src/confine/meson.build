core_sources += files('child.c', 'link.c', 'sandbox.c', 'unprivileged.c')
core_deps += dependency('libseccomp')
