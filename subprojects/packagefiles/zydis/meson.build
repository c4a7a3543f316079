# Zydis's own build needs a newer Meson than the systems that lack Zydis have. This builds only its decoder.
project('zydis', 'c', default_options: ['warning_level=0', 'werror=false'])

headers_dep = declare_dependency(
  compile_args: '-DZYDIS_STATIC_BUILD',
  include_directories: include_directories('include', is_system: true),
  dependencies: subproject('zycore').get_variable('zycore_dep'),
)
zydis_dep = declare_dependency(
  link_with: static_library(
    'Zydis',
    ['src/Decoder.c', 'src/DecoderData.c', 'src/Register.c', 'src/SharedData.c'],
    include_directories: 'src',
    dependencies: headers_dep,
  ),
  dependencies: headers_dep,
)
