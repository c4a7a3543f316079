host_sources += files(
  'cpu-meter.c',
  'disk-meter.c',
  'fleet.c',
  'net-meter.c',
  'overview.c',
  'screen.c',
  'table.c',
  'vm-page.c',
  'watch.c',
)
