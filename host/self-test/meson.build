tiny_firmware = files('guest/firmware.S')
host_sources += [tiny_firmware, files('grade.c', 'print.c', 'tiny-vm.c', 'work.c')]
