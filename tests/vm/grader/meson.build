# A test build of the guest reader is the real one, with calls between its files wrapped by the linker.
noting_reader_dep = declare_dependency(
  sources: [reader_main, files('notes.c')],
  link_args: ['-Wl,--wrap=kp_sandbox_enter', '-Wl,--wrap=kp_namer_finish'],
  dependencies: reader_dep,
)

executable(
  'dumping-reader',
  'dump.c',
  'dumping-reader.c',
  link_args: ['-Wl,--wrap=kp_program_walk', '-Wl,--wrap=kp_program_stacker_build'],
  dependencies: noting_reader_dep,
)
executable(
  'grade-walks',
  'dump.c',
  'grade-walks.c',
  'rewalk.c',
  'score.c',
  'truth.c',
  '../../unit/paged-file.c',
  dependencies: reader_dep,
)
