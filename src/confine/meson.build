core_sources += files('child.c', 'link.c', 'sandbox.c')
core_deps += dependency('libseccomp')
