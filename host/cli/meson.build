host_sources += files(
  'annotate.c',
  'archive.c',
  'diff.c',
  'doctor.c',
  'list.c',
  'options.c',
  'output.c',
  'ps.c',
  'reading-options.c',
  'reading.c',
  'record-all.c',
  'record.c',
  'recorder.c',
  'report.c',
  'summary.c',
  'target.c',
  'task-table.c',
  'terminal.c',
  'top.c',
)

install_data(
  'completion/kvmprof.bash',
  rename: 'kvmprof',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('completion/_kvmprof', install_dir: get_option('datadir') / 'zsh/site-functions')
