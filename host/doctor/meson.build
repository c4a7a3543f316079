host_sources += files('checks.c', 'debug-files.c', 'host.c', 'vm.c')
