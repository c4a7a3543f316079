executable('replay', 'replay.c', dependencies: core_dep)
