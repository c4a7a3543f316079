host_sources += files('checks.c', 'debug-files.c', 'host.c', 'trial.c', 'vm.c')
